"""Output of numbered frames and a video of them, which replace earlier output only when they are complete."""

import logging
import re
import shutil
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ..core.errors import OutputError
from ..io.files import check_writable, create_output_error
from ..io.timing import VideoTiming
from ..scene.frame import Frame, encode_srgb_image
from .console import track_frames
from .job_digest import JobDigester
from .paths import check_inputs_preserved
from .saved_frames import is_frame_intact, read_saved_rgba
from .staging import get_staging_directory, list_staging_directories, remove_staging_directories

FrameRenderer = Callable[[list[int]], Iterable[Frame]]
"""Renders the frames with the given ascending indices, which count from 0."""

# Empty files in the staging directory.
_CLAMPED_MARKER_NAME = "clamped"  # a frame's camera was clamped to the engine's range
_PUBLISHING_MARKER_NAME = "publishing"  # the earlier output is deleted, so all frames in the output are this job's

logger = logging.getLogger(__name__)


class SequenceWriter:
    """Writes `frame_0001.<frame_format>` onwards for a command with the options of `add_sequence_options`.

    Frames collect in a staging directory until the last one is written. The constructor only checks the output.
    """

    def __init__(
        self, arguments: Namespace, video_stem: str, frame_format: str = "png", with_passes: bool = False
    ) -> None:
        self._directory: Path = arguments.output
        self._overwrite: bool = arguments.overwrite
        self._video_name = None if arguments.video == "none" else f"{video_stem}.{arguments.video}"
        self._frame_format, self._with_passes = frame_format, with_passes
        self._output_pattern = re.compile(rf"frame_\d{{4,}}\.{frame_format}|{video_stem}\.(mp4|gif)")
        self.has_clamped_view = False  # whether any written frame's camera was clamped to the engine's range

        check_writable(self._directory / self._get_frame_name(0))
        staging_directories = list_staging_directories(self._directory)
        staged_paths = [path for directory in staging_directories for path in directory.iterdir()]
        check_inputs_preserved(arguments, [self._directory, *self._list_output(), *staging_directories, *staged_paths])
        self._staging_directory = get_staging_directory(self._directory, JobDigester().compute_digest(arguments))
        if not (self._staging_directory / _PUBLISHING_MARKER_NAME).exists():
            self._check_overwrite()

    def write_frames(self, frame_count: int, render_frames: FrameRenderer, timing: VideoTiming) -> None:
        """Render the frames that are not staged yet, encode the video, and then replace the earlier output."""
        names = [self._get_frame_name(index) for index in range(frame_count)]
        try:
            self._retract_partial_output()
            frames = self._stage_frames(names, render_frames)
            if self._video_name:
                from ..io.video import write_video  # imports PyAV

                images = (
                    frame.to_image() if frame else encode_srgb_image(read_saved_rgba(path)) for path, frame in frames
                )
                write_video(images, self._staging_directory / self._video_name, timing)
            for _ in frames:
                pass
            self.has_clamped_view = (self._staging_directory / _CLAMPED_MARKER_NAME).exists()
            self._publish_files([*names, *filter(None, [self._video_name])])
        except OSError as error:
            raise create_output_error(self._directory, error) from error
        finally:
            if any(self._staging_directory.glob("frame_*")):
                logger.info("The finished frames are in %s; the same command resumes.", self._staging_directory)

    def _get_frame_name(self, index: int) -> str:
        return f"frame_{index + 1:04}.{self._frame_format}"

    def _list_output(self) -> list[Path]:
        return [path for path in self._directory.glob("*") if self._output_pattern.fullmatch(path.name)]

    def _check_overwrite(self) -> None:
        if not self._overwrite and self._list_output():
            raise OutputError(
                f"{self._directory} already contains frames; choose another directory, or add --overwrite."
            )

    def _stage_frames(self, names: list[str], render_frames: FrameRenderer) -> Iterator[tuple[Path, Frame | None]]:
        """Yield every frame's staged path in order, with the frame unless an earlier run rendered it."""
        paths = [self._staging_directory / name for name in names]
        is_staged = [is_frame_intact(path) for path in paths]
        missing_indices = [index for index in range(len(paths)) if not is_staged[index]]
        if any(is_staged):
            logger.info("Resuming with %d of %d frames finished.", sum(is_staged), len(paths))
        rendered_frames = iter(track_frames(render_frames(missing_indices), len(missing_indices)))
        for path, is_frame_staged in zip(paths, is_staged, strict=True):
            frame = None if is_frame_staged else next(rendered_frames)
            if frame:
                self._staging_directory.mkdir(parents=True, exist_ok=True)
                if frame.held:
                    (self._staging_directory / _CLAMPED_MARKER_NAME).touch()
                frame.save(path, self._with_passes)
            yield path, frame

    def _publish_files(self, names: list[str]) -> None:
        """Delete the earlier output before any file moves in, so that an interruption never leaves a mixture."""
        self._check_overwrite()
        if not all((self._staging_directory / name).is_file() for name in names):
            raise OutputError(f"Another process deleted frames in {self._staging_directory}; run the command again.")
        remove_staging_directories(self._directory, self._staging_directory)
        for path in self._list_output():
            path.unlink()
        (self._staging_directory / _PUBLISHING_MARKER_NAME).touch()
        for name in names:
            (self._staging_directory / name).replace(self._directory / name)
        shutil.rmtree(self._staging_directory)

    def _retract_partial_output(self) -> None:
        """If this job was interrupted while its files moved into the output, move them back."""
        marker_path = self._staging_directory / _PUBLISHING_MARKER_NAME
        if marker_path.exists():
            for path in self._list_output():
                path.replace(self._staging_directory / path.name)
            marker_path.unlink()
