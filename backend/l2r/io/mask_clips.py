"""The user's masks for footage: a movie, an image sequence, or one image for all frames."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from ..core.errors import InputError
from ..core.types import Array
from ..imaging.colour import linear_to_srgb
from ..imaging.filters import resize_image
from .clips import Clip, Movie, list_images
from .photo import PHOTO_SUFFIXES, ImageSource, read_mask

_MOVIE_NOISE_FLOOR = 0.02  # lossy codecs leave black and white this far from 0 and 1
_PREVIEW_BACKGROUND = 150  # 8-bit grey

MaskSource = ImageSource | Sequence[ImageSource]


@dataclass(frozen=True)
class MaskClip:
    """One mask for every frame."""

    name: str  # for error messages
    frame_count: int | None  # None for a still image
    read_image: Callable[[int], ImageSource]  # by frame index, as the input of `read_mask`

    @classmethod
    def from_still(cls, image: ImageSource) -> "MaskClip":
        """Use `image` for every frame."""
        return cls("the mask", None, lambda _: image)

    @classmethod
    def from_movie(cls, movie: Movie) -> "MaskClip":
        """Use the alpha of `movie`, or else its encoded grey level."""

        def read_image(index: int) -> Array:
            frame = movie.read_frame(index)
            coverage = linear_to_srgb(frame.rgb[..., 1]) if frame.alpha is None else frame.alpha
            return np.asarray((coverage - _MOVIE_NOISE_FLOOR) / (1 - 2 * _MOVIE_NOISE_FLOOR))

        return cls(movie.name, movie.count_frames(), read_image)

    def read_mask(self, index: int, shape: tuple[int, ...]) -> Array:
        """Return the coverage, in 0..1, of the frame at `index`, which has `shape`."""
        return read_mask(self.read_image(index), shape[0], shape[1], "footage")

    def apply_to_previews(self, clip: Clip) -> Iterator[Array]:
        """Yield the previews of `clip` with everything but the mask greyed out, after checking the frame counts."""
        frame_count = clip.count_frames()
        if self.frame_count not in (None, frame_count):
            raise InputError(
                f"The mask ({self.name}) has {self.frame_count} frames but the footage ({clip.name}) has "
                f"{frame_count}; give one mask for every frame, or one image for all."
            )
        shape = clip.read_frame(0).rgb.shape if frame_count else ()
        for index, preview in enumerate(clip.read_previews()):
            coverage = resize_image(self.read_mask(index, shape), preview.shape)[..., None]
            yield np.rint(coverage * preview + (1 - coverage) * _PREVIEW_BACKGROUND).astype(np.uint8)


def open_mask_clip(source: MaskSource) -> MaskClip:
    """Open a movie file, a directory of images in natural sort order, a list of images, or one image."""
    if isinstance(source, np.ndarray | Image.Image):
        return MaskClip.from_still(source)
    if isinstance(source, Sequence) and not isinstance(source, str):
        return MaskClip("the sequence", len(source), source.__getitem__)
    path = Path(source)
    if path.is_dir():
        paths = list_images(path)
        return MaskClip(str(path), len(paths), paths.__getitem__)
    if path.suffix.lower() in PHOTO_SUFFIXES:
        return MaskClip.from_still(path)
    return MaskClip.from_movie(Movie(str(path), lambda: path.open("rb")))
