"""The content-addressed cache of baked frames.

A bake's directory is named after the digests of all its frames, so an intact file never changes. Undo steps and saved
files keep the frames that they refer to, a cancelled bake resumes, and several computers can fill one directory
concurrently. A damaged file counts as missing. An unsaved file bakes into the add-on's home directory.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import bpy

from ..datablocks.plane_layers import COLOUR_LAYER, LAYER_NODE_NAMES
from ..properties.locations import get_home_directory
from ..utils.errors import UserError
from ..utils.exr_integrity import is_exr_intact
from ..utils.steps import Step, Steps

CACHE_ROOT_NAME = "l2r_frames"
_DIRECTORY_PREFIX = "take_"
_MANIFEST_NAME = "take.json"
_MANIFEST_FORMAT = 1


class BakeCache:
    """The directory of one bake. `digests` identifies every frame's inputs, and a frame has one file per layer."""

    def __init__(self, digests: dict[int, str], has_passes: bool) -> None:
        self._digests, self._layers = digests, _list_layers(has_passes)
        self._sources: dict[str, list[tuple[Path, int]]] = {digest: [] for digest in digests.values()}
        manifest = json.dumps({"format": _MANIFEST_FORMAT, "frames": digests}).encode()
        parent_directory = Path(bpy.data.filepath).parent if bpy.data.filepath else get_home_directory()
        directory_name = _DIRECTORY_PREFIX + hashlib.sha256(manifest).hexdigest()[:16]
        self._directory = parent_directory / CACHE_ROOT_NAME / directory_name
        with self._write_atomically(self._directory / _MANIFEST_NAME) as temporary_path:
            temporary_path.write_bytes(manifest)

    def index_reusable_frames(self, progress: float) -> Steps[None]:
        """Record the directory and number of all bakes' frames with these digests. The bar stays at `progress`."""
        for manifest_path in self._directory.parent.glob(f"*/{_MANIFEST_NAME}"):
            with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):  # a damaged manifest
                for frame, digest in _read_frame_digests(manifest_path).items():
                    if digest in self._sources:
                        self._sources[digest].append((manifest_path.parent, frame))
            yield Step("Comparing frames", progress)

    def restore_frame(self, frame: int) -> bool:
        """Return whether the frame's files are intact, if necessary after linking them to an indexed intact frame."""
        if not (damaged_layers := _find_damaged_layers(self._directory, frame, self._layers)):
            return True
        sources = self._sources[self._digests[frame]]
        while sources and _find_damaged_layers(*sources[-1], self._layers):
            sources.pop()
        if not sources:
            return False
        for layer in damaged_layers:
            with self._write_atomically(_get_frame_path(self._directory, frame, layer)) as temporary_path:
                _link_or_copy_file(_get_frame_path(*sources[-1], layer), temporary_path)
        return True

    def write_frame(self, frame: int, files: dict[str, memoryview]) -> None:
        """Write the EXR content of every layer in `files`."""
        for layer, content in files.items():
            with self._write_atomically(_get_frame_path(self._directory, frame, layer)) as temporary_path:
                temporary_path.write_bytes(content)

    def get_blender_paths(self, frame: int) -> dict[str, str]:
        """Return the frame's path by layer: relative ("//...") if the cache is beside the .blend, else absolute."""
        is_beside_blend = bpy.data.filepath and self._directory.parent.parent == Path(bpy.data.filepath).parent
        paths = {layer: _get_frame_path(self._directory, frame, layer) for layer in self._layers}
        return {layer: format_relative_path(path) if is_beside_blend else str(path) for layer, path in paths.items()}

    @contextmanager
    def _write_atomically(self, path: Path) -> Iterator[Path]:
        temporary_path = _create_temporary_path(path)
        try:
            self._directory.mkdir(parents=True, exist_ok=True)
            yield temporary_path
            temporary_path.replace(path)
        except OSError as error:
            remedy = "free some space, or save the .blend file in another directory"
            raise UserError(f"Cannot write frames to {self._directory.parent} ({error.strerror}); {remedy}.") from error
        finally:
            with suppress(OSError):
                temporary_path.unlink()


def format_relative_path(frame_path: Path) -> str:
    """Return the path that `frame_path` has, in Blender's notation, when its bake is beside the .blend file."""
    return f"//{CACHE_ROOT_NAME}/{frame_path.parent.name}/{frame_path.name}"


def get_first_frame_path(image: bpy.types.Image) -> Path:
    """Return the absolute path of a baked sequence's first file."""
    return Path(bpy.path.abspath(image.filepath_raw, library=image.library))


def is_bake_directory(directory: Path) -> bool:
    """Return whether `directory` holds a bake, even one that was renamed or has lost its manifest."""
    return (directory / _MANIFEST_NAME).is_file() or (
        directory.name.startswith(_DIRECTORY_PREFIX) and directory.is_dir()
    )


def find_damaged_file(directory: Path, frame: int, has_passes: bool) -> Path | None:
    """Return a file of that frame of the bake in `directory` that is missing or damaged, or None."""
    damaged_layers = _find_damaged_layers(directory, frame, _list_layers(has_passes))
    return _get_frame_path(directory, frame, damaged_layers[0]) if damaged_layers else None


def copy_bake(source_directory: Path, target_directory: Path) -> None:
    """Link or copy the files that are missing or damaged in `target_directory`, the manifest last."""
    target_directory.mkdir(parents=True, exist_ok=True)
    for source_path in (*source_directory.glob("*.exr"), *source_directory.glob(_MANIFEST_NAME)):
        target_path = target_directory / source_path.name
        if not _is_usable_copy(target_path, source_path):
            temporary_path = _create_temporary_path(target_path)
            _link_or_copy_file(source_path, temporary_path)
            temporary_path.replace(target_path)


def _is_usable_copy(target_path: Path, source_path: Path) -> bool:
    if not target_path.exists():
        return False
    if target_path.name == _MANIFEST_NAME:
        return target_path.stat().st_size >= source_path.stat().st_size
    return target_path.samefile(source_path) or is_exr_intact(target_path)


def _list_layers(has_passes: bool) -> list[str]:
    return list(LAYER_NODE_NAMES) if has_passes else [COLOUR_LAYER]


def _find_damaged_layers(directory: Path, frame: int, layers: list[str]) -> list[str]:
    return [layer for layer in layers if not is_exr_intact(_get_frame_path(directory, frame, layer))]


def _read_frame_digests(manifest_path: Path) -> dict[int, str]:
    return {int(frame): digest for frame, digest in json.loads(manifest_path.read_bytes())["frames"].items()}


def _get_frame_path(directory: Path, frame: int, layer: str) -> Path:
    return directory / f"{'frame' if layer == COLOUR_LAYER else layer}_{frame:04}.exr"


def _create_temporary_path(path: Path) -> Path:
    return path.with_name(f".{os.urandom(6).hex()}.partial")


def _link_or_copy_file(source_path: Path, target_path: Path) -> None:
    try:
        target_path.hardlink_to(source_path)
    except OSError:  # another file system, or one without hard links
        shutil.copyfile(source_path, target_path)
