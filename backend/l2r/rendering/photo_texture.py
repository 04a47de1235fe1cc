"""The person's texture at the photo's resolution."""

from collections.abc import Callable
from dataclasses import dataclass, field

from torch import Tensor

from ..imaging.tensor_maps import resize_in_bands, resize_map
from ..scene.camera import Window
from ..scene.window_resampling import compute_prefilter_shape


def compute_native_size(window: Window, photo_window: Window, photo_width: int) -> tuple[int, int]:
    """Return the width and height in pixels at which `window` has the photo's pixel density."""
    pixels_per_metre = photo_width / photo_window.width
    return max(round(window.width * pixels_per_metre), 1), max(round(window.height * pixels_per_metre), 1)


@dataclass(eq=False)
class PhotoTexture:
    """An RGBA texture that is aligned, pixel for pixel, with the person's bounding box in the photo."""

    rgba: Tensor  # [4, height, width], linear, with straight alpha
    window: Window  # of the bounding box
    photo_window: Window
    photo_size: tuple[int, int]  # width and height in pixels
    photo_slices: tuple[slice, slice]  # the photo's rows and columns in the bounding box
    _prefiltered_rgba: Tensor | None = field(default=None, init=False, repr=False)

    def prefilter_rgba(self, window: Window, width: int) -> Tensor:
        """Return `rgba`, downsampled so as not to alias in an image of `window` that is `width` pixels wide."""
        shape = compute_prefilter_shape(self.rgba, self.window, window, width)
        if self._prefiltered_rgba is None or self._prefiltered_rgba.shape[1:] != shape:
            self._prefiltered_rgba = resize_map(self.rgba, shape)
        return self._prefiltered_rgba

    def shade_photo_view(
        self, values: Tensor, shader: Callable[[Tensor, Tensor], Tensor], channel_count: int = 4
    ) -> Tensor:
        """Return an image [photo_height, photo_width, channel_count] that is 0 wherever the texture is transparent.

        `values` [channels, h, w] covers the bounding box at any resolution. For every band of rows, `shader` maps the
        upsampled `values` and `rgba` to [channel_count, rows, width].
        """
        image = values.new_zeros(self.photo_size[1], self.photo_size[0], channel_count)
        box = image[self.photo_slices]
        for rows, upsampled in resize_in_bands(values, self.rgba.shape[1:]):
            box[rows] = shader(upsampled, self.rgba[:, rows]).mul_(self.rgba[3, rows] > 0).permute(1, 2, 0)
        return image
