"""Loading of the pretrained PyTorch networks, and the input that they expect."""

from functools import cache

import torch
from safetensors.torch import load_file
from torch import Tensor

from l2r_models.detr import Detr
from l2r_models.dinov2 import DinoV2
from l2r_models.sam2.model import Sam2

from ..core.types import Array
from ..imaging.filters import resize_image
from ..io.model_files import ensure_checkpoint

_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@cache
def load_detector(device: torch.device) -> Detr:
    """Return DETR on `device`."""
    return Detr.from_tensors(load_file(ensure_checkpoint("detr-resnet-50"))).to(device)


@cache
def load_segmenter(device: torch.device) -> Sam2:
    """Return SAM 2.1 on `device`."""
    return Sam2.from_tensors(load_file(ensure_checkpoint("sam2.1-hiera-tiny"))).to(device)


@cache
def load_backbone(device: torch.device) -> DinoV2:
    """Return DINOv2 on `device`."""
    return DinoV2.from_tensors(load_file(ensure_checkpoint("dinov2-small"))).to(device)


def normalise_image(image: Array, shape: tuple[int, int], device: torch.device) -> Tensor:
    """Return an 8-bit sRGB `image` as [1, 3, *shape], with ImageNet's normalisation."""
    pixels = torch.from_numpy(resize_image(image, shape)).to(device) / 255
    normalised = (pixels - pixels.new_tensor(_IMAGENET_MEAN)) / pixels.new_tensor(_IMAGENET_DEVIATION)
    return normalised.permute(2, 0, 1)[None]
