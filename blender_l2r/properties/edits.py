"""A portrait's semantic edits: latent direction files with keyframeable strengths."""

import base64
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import bpy

from ..datablocks.animation import remove_fcurves
from ..utils.errors import UserError
from .portrait_settings import get_portrait_settings

_DIRECTION_SUFFIXES = ".npy", ".pt", ".pth", ".safetensors"
_MAX_DIRECTION_BYTES = 16 << 20
_DECODED_CACHE_SIZE = 16


@dataclass(frozen=True)
class Edit:
    """A direction file and its strength at one frame."""

    name: str
    suffix: str
    content: bytes
    strength: float


def add_edit(portrait: bpy.types.Object, path: Path) -> None:
    """Embed the direction file at `path` in the portrait's first empty slot, or in a new one."""
    try:
        if path.suffix.lower() not in _DIRECTION_SUFFIXES or path.stat().st_size > _MAX_DIRECTION_BYTES:
            raise UserError(f"{path.name} is not a direction; choose a small .npy, .pt or .safetensors file.")
        content = path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path} ({error.strerror}); choose another file.") from error
    edits = get_portrait_settings(portrait).edits
    edit = next((slot for slot in edits if not slot.content), None) or edits.add()
    edit.name, edit.suffix, edit.content = path.stem, path.suffix.lower(), base64.b64encode(content).decode()


def remove_edit(portrait: bpy.types.Object, index: int) -> None:
    """Clear an edit and its animation. The empty slot remains, because F-curves address the other edits by index."""
    edit = get_portrait_settings(portrait).edits[index]
    data_path = edit.path_from_id("strength")
    portrait.driver_remove(data_path)
    remove_fcurves(portrait, data_path)
    edit.name, edit.content, edit.strength = "", "", 0


def read_active_edits(evaluated_portrait: bpy.types.Object) -> list[Edit]:
    """Return the edits whose strength is not zero at the evaluated frame."""
    edits = (edit for edit in get_portrait_settings(evaluated_portrait).edits if edit.content and edit.strength)
    return [Edit(edit.name, edit.suffix, _decode_content(edit.content), edit.strength) for edit in edits]


@lru_cache(maxsize=_DECODED_CACHE_SIZE)
def _decode_content(content: str) -> bytes:
    """Decode Base64, with a cache so that the render requests of a long bake reference one copy."""
    return base64.b64decode(content)
