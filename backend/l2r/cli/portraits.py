"""Lifting the portrait that a command's options specify, and reporting the result."""

import logging
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from ..core.errors import InputError
from ..engines.common.group import Group
from ..engines.common.portrait import Portrait
from ..engines.group_lifting import lift_all
from ..engines.registry import lift
from ..scene.edit import Edit
from .console import show_progress_bar
from .options import ALL_FACES, get_edge_options

logger = logging.getLogger(__name__)


def is_group_requested(arguments: Namespace) -> bool:
    """Return whether --face names several people."""
    return arguments.face == ALL_FACES or isinstance(arguments.face, list)


def lift_photo(arguments: Namespace, photo_path: Path, engine: str) -> Portrait:
    """Lift a person or a `Group` with --face, --device and the matte's options, showing a progress bar."""
    mask, face, device, edge_options = arguments.mask, arguments.face, arguments.device, get_edge_options(arguments)
    with show_progress_bar() as progress:
        if is_group_requested(arguments):
            faces = None if face == ALL_FACES else face
            return Group(lift_all(photo_path, engine, mask, faces, device, progress, **edge_options))
        return lift(photo_path, engine, mask, face, device, progress, **edge_options)


def load_portrait(arguments: Namespace, photo_path: Path) -> Portrait:
    """Lift a photo with --engine, and apply --crop."""
    if arguments.crop and is_group_requested(arguments):
        raise InputError("--crop shows one person, not a group; give one index as --face.")
    portrait = lift_photo(arguments, photo_path, arguments.engine)
    return portrait.cropped() if arguments.crop else portrait


def read_edits(arguments: Namespace) -> list[Edit]:
    """Read the latent direction of every --edit."""
    return [Edit.from_file(path, strength) for path, strength in arguments.edit]


def report_output(portrait: Portrait, is_view_clamped: bool, output_path: Path) -> None:
    """Print what was written, and warn if the camera was clamped to the engine's range."""
    if is_view_clamped and not portrait.max_yaw:
        logger.warning("The %s engine cannot turn the person, so the view is the photo's.", portrait.engine)
    elif is_view_clamped:
        logger.warning(
            "The view was held at this engine's limit of %g degrees of yaw and %g of pitch.",
            portrait.max_yaw,
            portrait.max_pitch,
        )
    people = f"a group of {len(portrait.portraits)}, " if isinstance(portrait, Group) else ""
    print(f"Wrote {output_path} ({people}{portrait.engine} engine, {portrait.device})")


def warn_of_missing_faces(frame_indices: Sequence[int], frame_count: int) -> None:
    """Warn if the face was not detected in some frames of footage. `frame_indices` are ascending and start at 0."""
    if frame_indices:
        logger.warning(
            "The face was not found on %d of %d frames, the first being frame %d; check those.",
            len(frame_indices),
            frame_count,
            frame_indices[0] + 1,
        )
