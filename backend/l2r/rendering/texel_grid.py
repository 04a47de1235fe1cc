"""The grid on which geometry and lighting are computed, independently of the photo's resolution."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..core.types import Array
from ..imaging.filters import compute_signed_distance, resize_image
from ..scene.camera import Window


@dataclass(frozen=True)
class TexelGrid:
    """Texels on the plane through the head's centre that faces the photo's camera.

    They cover the cutout, with padding where the photo's edge crops the person, so that other views show no cut.
    """

    cutout_window: Window
    cutout_shape: tuple[int, int]  # the rows and columns that cover the cutout
    padding: tuple[int, int, int, int]  # texels at the top, bottom, left and right

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and columns, with the padding."""
        return self.cutout_shape[0] + sum(self.padding[:2]), self.cutout_shape[1] + sum(self.padding[2:])

    @property
    def texel_size(self) -> float:
        """The width of a texel, in metres."""
        return self.cutout_window.width / self.cutout_shape[1]

    @property
    def window(self) -> Window:
        """The extent of the grid, with the padding."""
        top, bottom, left, right = self.padding
        inner = self.cutout_window
        texel_height, texel_width = inner.height / self.cutout_shape[0], self.texel_size
        return Window(
            inner.left - left * texel_width,
            inner.right + right * texel_width,
            inner.bottom - bottom * texel_height,
            inner.top + top * texel_height,
        )

    @property
    def slices(self) -> tuple[slice, slice]:
        """The rows and columns of the cutout."""
        top, _, left, _ = self.padding
        return slice(top, top + self.cutout_shape[0]), slice(left, left + self.cutout_shape[1])

    @property
    def cutout_uv_transform(self) -> list[list[float]]:
        """The scale [2] and the offset [2] that map UVs in -1..1 on the grid to UVs in -1..1 on the cutout."""
        (top, bottom, left, right), (rows, columns) = self.padding, self.cutout_shape
        return [[self.shape[1] / columns, self.shape[0] / rows], [(right - left) / columns, (bottom - top) / rows]]

    def resample_image(self, image: Array, border_mode: int = cv2.BORDER_REPLICATE) -> Array:
        """Resample an `image` of the cutout to the grid, and fill the padding according to `border_mode`."""
        return cv2.copyMakeBorder(resize_image(image, self.cutout_shape), *self.padding, border_mode)

    def compute_photo_mask(self) -> Array:
        """Return a Boolean mask [height, width] that is false on the padding."""
        photo_mask = np.zeros(self.shape, bool)
        photo_mask[self.slices] = True
        return photo_mask

    def compute_padding_distance(self) -> Array:
        """Return the distance [height, width] to the cutout in metres, which is 0 except on the padding."""
        return np.asarray((-compute_signed_distance(self.compute_photo_mask())).clip(0) * self.texel_size)

    def compute_texel_centres(self) -> tuple[Array, Array]:
        """Return read-only x and y [height, width], in metres from the head's centre."""
        (height, width), window = self.shape, self.window
        x = window.left + (np.arange(width, dtype=np.float32) + 0.5) * window.width / width
        y = window.top - (np.arange(height, dtype=np.float32) + 0.5) * window.height / height
        return np.broadcast_to(x, self.shape), np.broadcast_to(y[:, None], self.shape)

    def unproject_depth(self, depth: Array, distance: float) -> Array:
        """Return the points [height, width, 3] at z = `depth` on the rays of a camera at z = `distance`."""
        x, y = self.compute_texel_centres()
        return np.stack([x * (1 - depth / distance), y * (1 - depth / distance), depth], -1)
