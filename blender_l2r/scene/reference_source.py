"""A reference portrait as a light source: the backend estimates an environment map from it."""

from dataclasses import dataclass

import bpy

from ..protocol import Payload
from ..utils.steps import Steps
from .digests import compute_digest
from .fingerprints import FingerprintCache
from .image_source import ImageSource, read_image_source


@dataclass(frozen=True)
class ReferenceSource:
    """An image that is flagged as a reference, so its key differs from that of the same image as an environment map."""

    image_source: ImageSource

    @classmethod
    def from_image(cls, image: bpy.types.Image, fingerprints: FingerprintCache) -> "ReferenceSource":
        """Read the current content of `image`."""
        return cls(read_image_source(image, fingerprints))

    @property
    def key(self) -> str:
        return compute_digest("reference", self.image_source.key)

    def load_payload(self) -> Steps[Payload]:
        """Return the image's fields and arrays, with the "reference" field set."""
        fields, arrays = yield from self.image_source.load_payload()
        return fields | {"reference": True}, arrays
