"""A still mask image as a source that is sent to the backend. Its stored values count, whatever its colour space."""

from typing import Any

from ..datablocks.colour_spaces import get_colour_space
from ..datablocks.images import get_image_path, read_flat_pixels
from ..protocol import Payload
from ..utils.errors import UserError
from ..utils.lazy_numpy import np
from ..utils.steps import Steps
from .file_colours import HEIF_SUFFIXES, PHOTO_SUFFIXES, ColourFields
from .image_source import ImageSource

_FILE_SUFFIXES = *PHOTO_SUFFIXES, *HEIF_SUFFIXES, ".exr"


class MaskSource(ImageSource):
    """The current content of a mask. Its fields and arrays are an image's, with the prefix "mask_"."""

    @staticmethod
    def get_colour_fields(image: Any) -> ColourFields | None:
        return {} if get_image_path(image).suffix.lower() in _FILE_SUFFIXES and image.alpha_mode != "NONE" else None

    def load_payload(self) -> Steps[Payload]:
        fields, arrays = yield from super().load_payload()
        return _prefix_keys(fields), _prefix_keys(arrays)

    def _read_pixels(self, image: Any) -> Any:
        """Return float32 [height, width, channels], top row first."""
        width, height = image.size
        if not width or not height:
            raise UserError(f"The file of the mask '{image.name}' is missing or unreadable; open it again.")
        # Blender linearises a 16-bit file, but not an 8-bit one.
        self._fields["decoded_as_srgb"] = image.is_float and image.source == "FILE" and get_colour_space(image).is_srgb
        pixels = read_flat_pixels(image).reshape(height, width, -1)[::-1]
        return np.ascontiguousarray(pixels[..., :3] if image.alpha_mode == "NONE" else pixels)


def _prefix_keys(values: dict[str, Any]) -> dict[str, Any]:
    return {f"mask_{name}": value for name, value in values.items()}
