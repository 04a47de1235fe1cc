"""Loading a photo and creating the root object of a portrait."""

from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import bpy
from mathutils import Matrix

from ..properties.portrait_settings import SETTINGS_FORMAT, get_portrait_settings
from ..scene.file_colours import HEIF_SUFFIXES
from ..utils.errors import UserError, require_value

_EMPTY_DISPLAY_SIZE_METRES = 0.2


def load_photo(filepath: str, is_sequence: bool = False) -> bpy.types.Image:
    """Load a photo, a movie or, with `is_sequence`, numbered images. `filepath` may be relative to the .blend file."""
    path = Path(bpy.path.abspath(filepath))
    if not filepath or not path.is_file():
        raise UserError(f"There is no file '{path}'; choose a photo.")
    try:
        image: Any = bpy.data.images.load(str(path))
    except RuntimeError as error:
        raise UserError(f"Cannot read {path}; check the file's permissions.") from error
    if not image.size[0] and path.suffix.lower() not in HEIF_SUFFIXES:
        bpy.data.images.remove(image)
        raise UserError(
            f"{path.name} is damaged or not an image; choose a JPEG, PNG, TIFF, WebP, HEIC or EXR file, or a movie."
        )
    if is_sequence and image.source == "FILE":
        image.source = "SEQUENCE"
    image.filepath_raw = filepath if filepath.startswith("//") else str(path.absolute())
    if bpy.data.filepath and require_value(bpy.context.preferences).filepaths.use_relative_paths:
        with suppress(ValueError):  # another drive on Windows
            image.filepath_raw = bpy.path.relpath(image.filepath_raw)
    return cast(bpy.types.Image, image)


def get_initial_transform(scene: bpy.types.Scene, image_object: bpy.types.Object | None) -> Matrix:
    """Return a new portrait's transform: life size and facing -Y, at `image_object` or else at the 3D cursor."""
    return Matrix.Translation((image_object.matrix_world.translation if image_object else scene.cursor.location)[:])


def create_portrait(
    view_layer: bpy.types.ViewLayer, image: bpy.types.Image, portrait_to_scene: Matrix
) -> bpy.types.Object:
    """Create a portrait of `image` in the active collection, and make it the only selected and the active object."""
    portrait = bpy.data.objects.new(Path(image.name).stem, None)
    portrait.empty_display_type, portrait.empty_display_size = "CIRCLE", _EMPTY_DISPLAY_SIZE_METRES
    portrait.matrix_world = portrait_to_scene

    settings = get_portrait_settings(portrait)
    settings.format = SETTINGS_FORMAT
    settings.image = image
    settings.scene_light = True
    settings.keep_up_to_date = True
    settings.first_frame = cast(bpy.types.Scene, view_layer.id_data).frame_start

    require_value(view_layer.active_layer_collection).collection.objects.link(portrait)
    view_layer.update()
    for selected_object in list(view_layer.objects.selected):
        selected_object.select_set(False, view_layer=view_layer)
    portrait.select_set(True, view_layer=view_layer)
    view_layer.objects.active = portrait
    return portrait
