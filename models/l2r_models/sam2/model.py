"""The image model of SAM 2.1: encode an image once, then decode a mask for every prompt."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..loading import build_frozen_network
from .decoder import WIDTH, ImageEmbedding, MaskDecoder, PromptEncoder
from .hiera import STAGE_WIDTHS, Hiera


class Sam2(nn.Module):
    """Attribute names are the keys of the checkpoint, whose video memory is not used."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = Hiera()
        self.neck = nn.ModuleList(nn.Conv2d(width, WIDTH, 1) for width in reversed(STAGE_WIDTHS))
        self.no_memory_embedding = nn.Parameter(torch.empty(1, 1, WIDTH))
        self.prompt_encoder, self.mask_decoder = PromptEncoder(), MaskDecoder()

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> "Sam2":
        """Build the model from the tensors of facebook/sam2.1-hiera-tiny, on their device."""
        renamed = {
            name.removeprefix("vision_encoder.").replace("neck.convs", "neck"): tensor
            for name, tensor in tensors.items()
        }
        return build_frozen_network(cls, renamed)

    def encode_image(self, image: Tensor) -> ImageEmbedding:
        """Embed `image` [1, 3, height, width], which is sRGB with ImageNet's normalisation."""
        pyramid = self.backbone(image)
        stride_32, stride_16, stride_8, stride_4 = (
            convolution(features) for convolution, features in zip(self.neck, reversed(pyramid), strict=True)
        )
        top_down = functional.interpolate(stride_32, scale_factor=2) + self.no_memory_embedding.view(1, -1, 1, 1)
        decoder = self.mask_decoder
        return ImageEmbedding(decoder.conv_s0(stride_4), decoder.conv_s1(stride_8), stride_16 + top_down)

    def decode_masks(self, embedding: ImageEmbedding, uvs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Return the result of `MaskDecoder` for a batch of prompts, which `PromptEncoder` describes."""
        v, u = ((torch.arange(length, device=uvs.device) + 0.5) / length for length in embedding.stride_16.shape[2:])
        grid = torch.stack(torch.meshgrid(u, v, indexing="xy"), -1).view(1, -1, 2)
        encoder = self.prompt_encoder
        prompted = embedding._replace(stride_16=embedding.stride_16 + encoder.no_mask_embed.weight[..., None, None])
        logits, ious = self.mask_decoder(prompted, encoder.encode_positions(grid), encoder.embed_points(uvs, labels))
        return logits, ious
