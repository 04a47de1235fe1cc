"""Load VGG-16's weights, from Hugging Face or from a file."""

from pathlib import Path

import huggingface_hub
from safetensors import SafetensorError

from l2r_models.perceptual import TENSOR_NAMES, PerceptualDistance

from ..core.errors import InputError, SetupError
from ..io.tensor_files import open_tensor_file

REPOSITORY = "timm/vgg16.tv_in1k"


def load_perceptual_distance(path: Path | None = None) -> PerceptualDistance:
    """Build the perceptual distance from the safetensors file at `path`; by default it is downloaded and cached."""
    try:
        path = path or Path(huggingface_hub.hf_hub_download(REPOSITORY, "model.safetensors"))
    except Exception as error:  # the hub's client also raises the exceptions of its HTTP library
        remedy = "check the connection, or give its model.safetensors with --vgg"
        raise SetupError(f"Cannot download {REPOSITORY} from Hugging Face; {remedy}.") from error
    try:
        with open_tensor_file(path) as file:
            return PerceptualDistance({name: file.get_tensor(name) for name in TENSOR_NAMES})
    except (OSError, SafetensorError, RuntimeError) as error:
        raise InputError(f"{path} is missing or is not VGG-16; give model.safetensors of {REPOSITORY}.") from error
