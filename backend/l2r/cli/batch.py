"""`l2r relight` on directories: every photo under every light, continuing after an unusable file."""

import logging
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import batched
from pathlib import Path

from tqdm import tqdm

from ..core.errors import Error, InputError
from ..scene.camera import Camera
from .batch_plan import plan_batch
from .lighting import Lighting
from .portraits import load_portrait, read_edits, report_output
from .saved_frames import JOB_DIGEST_KEY

_MAX_LOADED_BACKDROPS = 6  # with --composite, every loaded reference keeps its image in memory

logger = logging.getLogger(__name__)


class _FailureLog:
    def __init__(self, required_paths: list[Path]) -> None:
        self._required_paths = required_paths
        self._paths: list[Path] = []

    @contextmanager
    def catch_input_error(self, path: Path) -> Iterator[None]:
        """Suppress an InputError unless `path` is required, and log it the first time that `path` fails."""
        try:
            yield
        except InputError as error:
            if path in self._required_paths:
                raise
            if path not in self._paths:
                self._paths.append(path)
                logger.error("%s: %s", path.name, error)

    def raise_failures(self) -> None:
        if self._paths:
            raise Error(f"These failed, and the rest is written: {', '.join(path.name for path in self._paths)}.")


def relight_batch(arguments: Namespace) -> None:
    """Write one image per photo and light. A failure is fatal only in an input that was not given as a directory."""
    pending_results, finished_count = plan_batch(arguments)
    if finished_count:
        logger.info("Kept %d results that were made from the same inputs and options.", finished_count)
    camera, edits = Camera.orbit(arguments.yaw, arguments.pitch), read_edits(arguments)
    failures, last_output = _FailureLog([arguments.photo, arguments.hdri or arguments.reference]), None
    all_light_paths = sorted({result.light_path for result in pending_results})
    max_light_count = _MAX_LOADED_BACKDROPS if arguments.composite else max(len(all_light_paths), 1)
    for light_paths in batched(all_light_paths, max_light_count):
        lightings = {}
        for light_path in light_paths:
            with failures.catch_input_error(light_path):
                lightings[light_path] = Lighting(arguments, light_path)
        results_by_photo = defaultdict(list)
        for result in pending_results:
            if result.light_path in lightings:
                results_by_photo[result.photo_path].append(result)
        for photo_path, results in tqdm(
            results_by_photo.items(), "Relighting", unit="photo", leave=False, disable=None
        ):
            with failures.catch_input_error(photo_path):
                portrait = load_portrait(arguments, photo_path)
                for result in results:
                    frame = lightings[result.light_path].render_frame(portrait, camera, edits)
                    frame.save(result.output_path, arguments.passes, metadata={JOB_DIGEST_KEY: result.job_digest})
                    last_output = portrait, frame.held
    if last_output:
        report_output(*last_output, arguments.output)
    failures.raise_failures()
