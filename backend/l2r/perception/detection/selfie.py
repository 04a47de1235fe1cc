"""MediaPipe's selfie segmentation, which marks all people without separating them."""

from ...core.types import Array
from ...imaging.filters import resize_image
from .litert import run_model

_INPUT_SHAPE = (256, 256)


def predict_person_masks(image: Array) -> list[Array]:
    """Return two person probabilities [256, 256] for an 8-bit sRGB `image`: from it, and from its mirror image.

    Both are aligned with `image`.
    """
    pixels = resize_image(image, _INPUT_SHAPE) / 255
    return [run_model("selfie_segmentation", pixels[:, ::step])[0][:, ::step, 0] for step in (1, -1)]
