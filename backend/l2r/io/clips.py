"""Frame-accurate decoding of footage: a movie file or an image sequence."""

import re
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import av

from ..core.errors import InputError
from ..core.types import Array, PathLike
from .movie_frames import convert_to_photo, convert_to_preview
from .photo import PHOTO_SUFFIXES, Photo, read_photo
from .stored_image import check_image_size
from .timing import compute_frame_durations, iterate_frame_intervals

MAX_FRAMES = 100_000
_PREVIEW_MAX_SIDE_PIXELS = 1280
_DEFAULT_FPS = 24
_SEEK_THRESHOLD_FRAMES = 48  # beyond this distance, seeking is faster than decoding forwards
# A frame that starts this soon after a time is shown at it: containers round timestamps, and those of phones jitter.
_TIMESTAMP_TOLERANCE_SECONDS = 0.004
_TIMESTAMP_TOLERANCE_FRAMES = 0.25  # the smaller of the two applies
# Playlists and other formats that reference further files or URLs are excluded.
_ALLOWED_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,mxf,flv,ogg,asf,gif,dv"

ClipSource = PathLike | Sequence[PathLike]


class Clip(ABC):
    """Footage that is read once in order at low resolution, and then by random access at full resolution."""

    name: str  # for error messages
    frame_count: int  # an estimate until `read_previews` is exhausted
    fps: float | None = None  # the mean rate; None for an image sequence
    frame_durations: list[Fraction] | None = None  # in seconds, once `read_previews` is exhausted; None likewise

    @abstractmethod
    def read_previews(self) -> Iterator[Array]:
        """Yield every frame, downsampled, as uint8 sRGB [height, width, 3]."""

    @abstractmethod
    def read_frame(self, index: int) -> Photo:
        """Decode the frame at the zero-based `index`. `read_previews` must have been exhausted."""

    def count_frames(self) -> int:
        """Return the exact `frame_count`, after which `read_frame` may be called."""
        return self.frame_count

    def find_frame_index(self, seconds: float) -> int:
        """Return the index of the frame that is shown `seconds` after the first; the ends are held."""
        raise InputError(f"{self.name} has no frame rate; address its images by index.")

    def _check_frame_count(self, frame_count: int) -> None:
        if frame_count > MAX_FRAMES:
            raise InputError(f"{self.name} has more than {MAX_FRAMES} frames; cut it into shots.")


class ImageSequence(Clip):
    """Separate images, which the callback `read_frame` decodes by index."""

    def __init__(self, name: str, frame_count: int, read_frame: Callable[[int], Photo]) -> None:
        self.name, self.frame_count, self._read_frame = name, frame_count, read_frame
        self._check_frame_count(frame_count)

    def read_previews(self) -> Iterator[Array]:
        return (self._read_frame(index).create_preview(_PREVIEW_MAX_SIDE_PIXELS) for index in range(self.frame_count))

    def read_frame(self, index: int) -> Photo:
        return self._read_frame(index)


class Movie(Clip):
    """The first video stream of a container, decoded by FFmpeg. `open_file` returns a new stream on each call."""

    def __init__(self, name: str, open_file: Callable[[], BinaryIO]) -> None:
        self.name, self._open_file = name, open_file
        self._timestamps: list[int | None] = []  # in the stream's time base; empty unless they identify the frames
        self._switch_times: list[float] = []  # in seconds, from which `find_frame_index` returns the next frame
        self._decoder: Iterator[av.VideoFrame] | None = None
        self._next_index = 0  # of the frame that `_decoder` yields next
        with self._open_container() as container:
            stream = container.streams.video[0]
            self.fps = float(stream.average_rate or stream.guessed_rate or _DEFAULT_FPS)
            self._nominal_rate = _convert_rational(stream.guessed_rate or stream.average_rate, _DEFAULT_FPS)
            self._time_base = _convert_rational(stream.time_base, 1)
            self._pixel_aspect = _convert_rational(stream.sample_aspect_ratio, 1)
            self.frame_count = stream.frames or round((container.duration or 0) / av.time_base * self.fps)
            self._check_frame_count(self.frame_count)
            check_image_size(stream.codec_context.height, stream.codec_context.width)

    def read_previews(self) -> Iterator[Array]:
        timestamps, presentation_times, final_duration = [], [], 0
        for frame in self._decode_frames(0):
            timestamps.append(frame.pts)
            presentation_times.append(frame.best_effort_timestamp)
            final_duration = frame.duration
            self._check_frame_count(len(timestamps))
            yield convert_to_preview(frame, self._pixel_aspect, _PREVIEW_MAX_SIDE_PIXELS)
        self.frame_count = len(timestamps)
        self._timestamps = timestamps if len(set(timestamps)) == len(timestamps) else []
        self.frame_durations = compute_frame_durations(
            presentation_times, final_duration, self._time_base, self._nominal_rate
        )
        tolerance = min(_TIMESTAMP_TOLERANCE_SECONDS, _TIMESTAMP_TOLERANCE_FRAMES / self._nominal_rate)
        self._switch_times = [end - tolerance for _, end in iterate_frame_intervals(self.frame_durations[:-1])]

    def count_frames(self) -> int:
        return sum(1 for _ in self.read_previews())

    def find_frame_index(self, seconds: float) -> int:
        return bisect_right(self._switch_times, seconds)

    def read_frame(self, index: int) -> Photo:
        decoder, self._decoder = self._decoder, None  # a decoder that raises cannot be reused
        if decoder is None or not 0 <= index - self._next_index < _SEEK_THRESHOLD_FRAMES:
            decoder, self._next_index = self._decode_frames(index), index
        frame = next(islice(decoder, index - self._next_index, None), None)
        if frame is None:
            raise InputError(f"{self.name} ends before frame {index + 1}; export it again.")
        self._decoder, self._next_index = decoder, index + 1
        return convert_to_photo(frame, self._pixel_aspect)

    def _decode_frames(self, start_index: int) -> Iterator[av.VideoFrame]:
        """Yield the frames from `start_index` on.

        A seek can miss in a container without an index; the movie is then decoded from its first frame.
        """
        if 0 < start_index < len(self._timestamps) and (timestamp := self._timestamps[start_index]) is not None:
            with self._open_container() as container:
                container.seek(timestamp, stream=container.streams.video[0])
                frames = container.decode(video=0)
                first_frame = next((frame for frame in frames if frame.pts is None or frame.pts >= timestamp), None)
                if first_frame and first_frame.pts == timestamp:
                    yield first_frame
                    yield from frames
                    return
        with self._open_container() as container:
            yield from islice(container.decode(video=0), start_index, None)

    @contextmanager
    def _open_container(self) -> Iterator[av.container.InputContainer]:
        options = {"format_whitelist": _ALLOWED_CONTAINERS}
        try:
            with self._open_file() as file, av.open(file, "r", options=options) as container:
                if not container.streams.video:
                    raise InputError(f"{self.name} has no video stream; choose a movie.")
                yield container
        except (av.FFmpegError, OSError) as error:
            cause = "it is damaged or not a movie" if isinstance(error, av.FFmpegError) else error.strerror
            raise InputError(
                f"Cannot read {self.name} ({cause}); choose an MP4, MOV, MKV, WebM or AVI file."
            ) from error


def open_clip(source: ClipSource) -> Clip:
    """Open a movie file, a directory of images in natural sort order, or a list of image files."""
    if isinstance(source, Sequence) and not isinstance(source, str):
        name, paths = "the sequence", [Path(path) for path in source]
    elif Path(source).is_dir():
        name, paths = str(source), list_images(Path(source))
    elif Path(source).suffix.lower() in PHOTO_SUFFIXES:
        raise InputError(f"{source} is a single image; name its directory, or all images of the sequence.")
    else:
        return Movie(str(source), lambda: Path(source).open("rb"))
    if not paths:
        raise InputError(f"There are no images in {name}; choose a movie, or a directory of numbered images.")
    return ImageSequence(name, len(paths), lambda index: read_photo(paths[index]))


def list_images(directory: Path) -> list[Path]:
    """Return the images in `directory`, in natural sort order."""
    paths = (path for path in directory.iterdir() if path.suffix.lower() in PHOTO_SUFFIXES and path.name[0] != ".")
    return sorted(paths, key=_compute_natural_sort_key)


def _compute_natural_sort_key(path: Path) -> list[str | int]:
    return [int(token) if index % 2 else token for index, token in enumerate(re.split(r"(\d+)", path.name))]


def _convert_rational(value: av.AVRational | None, default: int) -> Fraction:
    """Return `value`, or `default` if FFmpeg reports it as unknown."""
    return Fraction(value.numerator, value.denominator) if value and value > 0 else Fraction(default)
