"""The engines by name, and `lift`, which selects one and runs it."""

import logging
from collections.abc import Callable, Mapping
from types import MappingProxyType

import torch

from ..core.devices import resolve_device
from ..core.errors import NoFaceError, SetupError
from ..core.types import ProgressCallback, ignore_progress
from ..io.photo import ImageSource, Photo, read_mask, read_photo
from ..perception.selection import Selection
from .common.cutout_portrait import CutoutPortrait
from .common.portrait import Portrait
from .common.rotated_portrait import RotatedPortrait
from .lite2relight import store
from .lite2relight.portrait import Lite2RelightPortrait
from .mesh.portrait import MeshPortrait
from .ot3.portrait import OT3Portrait

PortraitFactory = Callable[[Photo, Selection, torch.device, ProgressCallback], CutoutPortrait]
"""Lifts a photo, given the selection of a person, the device and a progress callback."""

ENGINES: Mapping[str, PortraitFactory] = MappingProxyType(
    {"mesh": MeshPortrait.from_photo, "lite2relight": Lite2RelightPortrait, "ot3": OT3Portrait}
)

logger = logging.getLogger(__name__)


def choose_automatic_engine() -> str:
    """Return "lite2relight" if its imported weights passed their self-check, and otherwise "mesh"."""
    record = store.read_record()
    if record is None and (fault := store.find_record_fault()):
        logger.warning("%s Until then, the automatic engine is mesh.", fault)
    return "lite2relight" if record and record.passed else "mesh"


def lift(
    photo: ImageSource | Photo,
    engine: str = "auto",
    mask: ImageSource | None = None,
    face: int | None = None,
    device: str | torch.device | None = None,
    progress: ProgressCallback = ignore_progress,
    *,
    choke: float = 0.0,
    feather: float = 0.0,
    despill: float = 1.0,
) -> Portrait:
    """Convert `photo` (a path, a PIL image or an sRGB array) to a portrait that can be relit and viewed.

    `mask` replaces the automatic matte. `face` is the index of the face, from 0 for the largest. `choke` erodes
    the matte and `feather` blurs it, in pixels. `despill`, from 0 to 1, removes the background's colour cast.
    """
    check_engine_name(engine)
    resolved_device = resolve_device(device)
    decoded_photo = read_photo(photo)
    matte = None if mask is None else read_mask(mask, *decoded_photo.rgb.shape[:2])
    selection = Selection(face, matte, choke=choke, feather=feather, despill=despill)
    return lift_selection(decoded_photo, engine, selection, resolved_device, progress)


def lift_selection(
    photo: Photo, engine: str, selection: Selection, device: torch.device, progress: ProgressCallback
) -> Portrait:
    """Lift the person of `selection`, whose mask has the shape of `photo`.

    If `engine` is "auto", the mesh engine lifts a person without a visible face.
    """
    check_engine_name(engine)
    engine_name = choose_automatic_engine() if engine == "auto" else engine
    try:
        upright = ENGINES[engine_name](photo, selection, device, progress)
    except NoFaceError:
        if engine != "auto" or engine_name == "mesh":
            raise
        upright = ENGINES["mesh"](photo, selection, device, progress)
    portrait = RotatedPortrait(upright, upright.quarter_turns) if upright.quarter_turns else upright
    portrait.face_index = selection.person_index
    return portrait


def check_engine_name(engine: str) -> None:
    """Raise SetupError unless `engine` is "auto" or a key of ENGINES."""
    if engine != "auto" and engine not in ENGINES:
        raise SetupError(f"There is no engine '{engine}' in this version; choose from auto, {', '.join(ENGINES)}.")
