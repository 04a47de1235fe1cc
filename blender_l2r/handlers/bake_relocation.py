"""Copying a file's bakes beside it when it is saved in a new directory.

No handler is told whether a save remaps relative paths. The paths are prepared for the default, which does, and a file
that was written without remapping is written again.
"""

import os
from collections.abc import Container
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import bpy

from ..datablocks.parts import GENERATED_KEY
from ..jobs.state import JobState
from ..pipeline.bake_cache import (
    CACHE_ROOT_NAME,
    copy_bake,
    format_relative_path,
    get_first_frame_path,
    is_bake_directory,
)
from ..utils.errors import require_value
from ..utils.registration import create_registration
from ..utils.state import get_state

_UNCOMPRESSED_BLEND_MAGIC = b"BLENDER"


class _ImagePaths(NamedTuple):
    original: str
    relocated: str


@dataclass
class _SaveInProgress:
    image_paths: dict[str, _ImagePaths] = field(default_factory=dict)  # by the name of a local image
    is_rewriting: bool = False


def _relocate_bakes(blend_path: str, *_: object) -> None:
    """Copy every baked sequence beside `blend_path`, and point its image at the copy."""
    save = get_state(_SaveInProgress)
    if save.is_rewriting or not blend_path:
        return
    for image in bpy.data.images:
        if not (image.get(GENERATED_KEY) and image.source == "SEQUENCE" and not image.library):
            continue
        frame_path = get_first_frame_path(image).resolve()
        if not is_bake_directory(frame_path.parent):
            continue
        target_directory = Path(blend_path).parent / CACHE_ROOT_NAME / frame_path.parent.name
        relocated_path = format_relative_path(frame_path)
        try:
            if target_directory.resolve() != frame_path.parent:
                copy_bake(frame_path.parent, target_directory)
        except OSError as error:
            message = f"Cannot copy the baked frames to {target_directory} ({error}); they stay in {frame_path.parent}."
            get_state(JobState).last_error, relocated_path = message, str(frame_path)
        save.image_paths[image.name] = _ImagePaths(image.filepath_raw, relocated_path)
        if (unmapped_path := _invert_remapping(relocated_path, blend_path)) != image.filepath_raw:
            image.filepath_raw = unmapped_path


def _invert_remapping(stored_path: str, blend_path: str) -> str:
    """Return the path that Blender's remapping turns into `stored_path` in the file at `blend_path`."""
    is_same_directory = Path(bpy.data.filepath).parent == Path(blend_path).parent
    if is_same_directory or not (bpy.data.filepath and stored_path.startswith("//")):
        return stored_path
    absolute_path = _resolve_path(stored_path, blend_path)
    try:
        return bpy.path.relpath(absolute_path)
    except ValueError:  # another drive on Windows
        return absolute_path


def _finish_save(blend_path: str, *_: object) -> None:
    """Verify the stored paths. The open file keeps them, except after Save Copy, which does not move it."""
    save = get_state(_SaveInProgress)
    if save.is_rewriting:
        return
    relocated_paths = {name: paths.relocated for name, paths in save.image_paths.items()}
    current_paths = {name: _get_local_image(name).filepath_raw for name in relocated_paths}
    is_copy = blend_path != bpy.data.filepath
    try:
        if current_paths != relocated_paths:
            stored_paths = _read_stored_paths(blend_path, relocated_paths) if is_copy else current_paths
            _assign_image_paths(relocated_paths)
            if any(
                _resolve_path(path, blend_path) != _resolve_path(relocated_paths[name], blend_path)
                for name, path in stored_paths.items()
            ):
                _rewrite_without_remapping(blend_path)
    finally:
        if is_copy:
            _restore_image_paths()
        save.image_paths.clear()


def _restore_image_paths(*_: object) -> None:
    save = get_state(_SaveInProgress)
    if not save.is_rewriting:
        _assign_image_paths({name: paths.original for name, paths in save.image_paths.items()})
        save.image_paths.clear()


def _assign_image_paths(paths: dict[str, str]) -> None:
    for name, path in paths.items():
        if (image := _get_local_image(name)).filepath_raw != path:
            image.filepath_raw = path


def _get_local_image(name: str) -> Any:
    images: Any = bpy.data.images
    return images[name, None]  # a linked image may have the same name


def _read_stored_paths(blend_path: str, image_names: Container[str]) -> dict[str, str]:
    """Return, by name, the paths of those images in the file at `blend_path`, which must not be the open one."""
    blend_data: Any = bpy.data
    with blend_data.temp_data() as temporary_data:
        with temporary_data.libraries.load(blend_path, link=True) as (available, linked):
            linked.images = [name for name in available.images if name in image_names]
        return {image.name: image.filepath_raw for image in linked.images}


def _resolve_path(stored_path: str, blend_path: str) -> str:
    return os.path.normpath(bpy.path.abspath(stored_path, start=str(Path(blend_path).parent)))


def _rewrite_without_remapping(blend_path: str) -> None:
    """Overwrite the file that has just been saved, with the same compression and without rotating its backups."""
    save, preferences = get_state(_SaveInProgress), require_value(bpy.context.preferences)
    with Path(blend_path).open("rb") as file:
        is_compressed = file.read(len(_UNCOMPRESSED_BLEND_MAGIC)) != _UNCOMPRESSED_BLEND_MAGIC
    backup_count, are_preferences_dirty = preferences.filepaths.save_version, preferences.is_dirty
    save.is_rewriting, preferences.filepaths.save_version = True, 0
    try:
        bpy.ops.wm.save_as_mainfile(filepath=blend_path, copy=True, relative_remap=False, compress=is_compressed)
    except RuntimeError as error:
        get_state(JobState).last_error = f"{blend_path} has wrong paths to the baked frames ({error}); save it again."
    finally:
        save.is_rewriting, preferences.filepaths.save_version = False, backup_count
        preferences.is_dirty = are_preferences_dirty


register, unregister = create_registration(
    save_pre=_relocate_bakes, save_post=_finish_save, save_post_fail=_restore_image_paths
)
