"""The camera-facing plane that displays a relit portrait.

It stores a still or a sequence. A preview replaces the stored images temporarily, until `end_preview` restores them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import bpy

from ..datablocks.animation import clear_overrides, override_property, set_keyframes
from ..datablocks.colour_spaces import assign_data_colour_space, assign_linear_colour_space
from ..datablocks.images import create_packed_image, remove_unused_image, repack_image, replace_node_image
from ..datablocks.parts import GENERATED_KEY, ensure_part, find_part, get_plane_window, set_plane_window
from ..datablocks.plane_layers import COLOUR_LAYER, LAYER_NODE_NAMES, find_colour_node
from ..utils.errors import require_value
from .image_provenance import record_provenance
from .plane_material import ensure_layer_nodes

_STORED_STATE_KEY = "l2r_stored"  # exists only during a preview: the stored window, and the stored image of every layer


@dataclass(frozen=True)
class FramePose:
    """The camera's direction at one frame, relative to the photo's camera, and the head's placement in footage."""

    frame: int
    digest: str  # of all inputs of the frame's image
    yaw_degrees: float
    pitch_degrees: float
    head_placement: Sequence[float]  # X and Z in metres, and relative scale


@dataclass(frozen=True)
class PlaneLayout:
    """The plane's rectangle, the resolution of its images, and its pose at every frame."""

    window: Sequence[float]  # left, right, bottom, top in metres
    pixels_per_metre: float  # infinite at the photo's full resolution
    poses: list[FramePose]


def create_still_images(portrait_name: str, exr_contents: dict[str, Any]) -> dict[str, Any]:
    """Create a packed image for every layer from the bytes of its EXR file."""
    return {
        layer: create_packed_image(_format_image_name(portrait_name, layer, "relit"), ".exr", content)
        for layer, content in exr_contents.items()
    }


def load_sequence_images(portrait_name: str, first_frame_paths: dict[str, str]) -> dict[str, Any]:
    """Load an image sequence for every layer from the Blender path of its first frame."""
    images = {layer: bpy.data.images.load(path) for layer, path in first_frame_paths.items()}
    for layer, image in images.items():
        image.name = _format_image_name(portrait_name, layer, "baked")
        image.source = "SEQUENCE"
        image.filepath_raw = first_frame_paths[layer]
    return images


def store_images(portrait: bpy.types.Object, images: dict[str, Any], layout: PlaneLayout) -> None:
    """Store a still or a sequence per layer on the portrait's plane, and keyframe the plane to face the camera."""
    end_preview(portrait)
    plane = ensure_part(portrait, "plane")
    is_sequence = images[COLOUR_LAYER].source == "SEQUENCE"
    plane.rotation_mode = "XYZ"
    set_plane_window(plane, layout.window)
    for layer, node in ensure_layer_nodes(plane, images).items():
        _assign_layer_image(node, layer, images[layer])
        _set_sequence_timing(node.image_user, layout.poses if is_sequence else [])
    _record_layout(images[COLOUR_LAYER], layout, is_sequence)
    frames = [pose.frame for pose in layout.poses]
    for owner, data_path, values in _compute_transform_channels(portrait, plane, layout.poses):
        set_keyframes(owner, data_path, dict(zip(frames, values, strict=True)))


def show_preview(portrait: bpy.types.Object, exr_contents: dict[str, Any], layout: PlaneLayout) -> None:
    """Display one frame, given as the bytes of an EXR file per layer, without losing the stored images or keyframes."""
    plane = ensure_part(portrait, "plane")
    if _STORED_STATE_KEY not in plane:
        plane[_STORED_STATE_KEY] = {"window": get_plane_window(plane)}
    set_plane_window(plane, layout.window)
    nodes = ensure_layer_nodes(plane, exr_contents)
    can_repack = not _has_cycles_viewport()
    for layer, node in nodes.items():
        if node.image and layer not in plane[_STORED_STATE_KEY]:
            plane[_STORED_STATE_KEY][layer] = node.image
        # Updating the image in place avoids recompiling the material.
        if can_repack and _is_single_user_packed_image(node.image):
            repack_image(node.image, exr_contents[layer])
        else:
            name = _format_image_name(portrait.name, layer, "preview")
            _assign_layer_image(node, layer, create_packed_image(name, ".exr", exr_contents[layer]))
    _record_layout(nodes[COLOUR_LAYER].image, layout, is_sequence=False)
    for owner, data_path, values in _compute_transform_channels(portrait, plane, layout.poses):
        override_property(owner, data_path, values[0])


def end_preview(portrait: bpy.types.Object) -> None:
    """Restore the stored images, window and animation of the portrait's plane, if it is showing a preview."""
    plane = find_part(portrait, "plane")
    if plane is None or _STORED_STATE_KEY not in plane:
        return
    plane = ensure_part(portrait, "plane")
    stored_state = plane[_STORED_STATE_KEY].to_dict()
    set_plane_window(plane, stored_state.pop("window"))
    if find_colour_node(plane):
        stored_layers = [layer for layer in stored_state if layer in LAYER_NODE_NAMES]
        for layer, node in ensure_layer_nodes(plane, stored_layers).items():
            preview_image, node.image = node.image, stored_state[layer]
            remove_unused_image(preview_image)
    del plane[_STORED_STATE_KEY]
    for owner in filter(None, (plane, find_part(portrait, "shadow"))):
        clear_overrides(owner)


def get_stored_image(plane: Any) -> Any:
    """Return the stored colour image, also during a preview, or None."""
    node = find_colour_node(plane)
    return node and (plane[_STORED_STATE_KEY].get(COLOUR_LAYER) if _STORED_STATE_KEY in plane else node.image)


def get_preview_image(plane: Any) -> Any:
    """Return the colour image of the preview, or None if the plane is not showing one."""
    node = find_colour_node(plane)
    return node.image if node and _STORED_STATE_KEY in plane else None


def _has_cycles_viewport() -> bool:
    windows: Any = require_value(bpy.context.window_manager).windows
    areas = (area for window in windows if window.scene.render.engine == "CYCLES" for area in window.screen.areas)
    return any(area.type == "VIEW_3D" and area.spaces.active.shading.type == "RENDERED" for area in areas)


def _is_single_user_packed_image(image: Any) -> bool:
    return bool(image and image.users == 1 and image.packed_file and GENERATED_KEY in image)


def _format_image_name(portrait_name: str, layer: str, role: str) -> str:
    return f"{portrait_name} {role}" if layer == COLOUR_LAYER else f"{portrait_name} {role} {layer}"


def _record_layout(image: Any, layout: PlaneLayout, is_sequence: bool) -> None:
    record_provenance(image, {pose.frame: pose.digest for pose in layout.poses}, layout.pixels_per_metre, is_sequence)


def _assign_layer_image(node: Any, layer: str, image: Any) -> None:
    image[GENERATED_KEY] = True
    image.alpha_mode = "PREMUL"
    if layer in ("normal", "depth"):
        assign_data_colour_space(image)
    else:
        assign_linear_colour_space(image)
    replace_node_image(node, image)


def _set_sequence_timing(image_user: Any, poses: list[FramePose]) -> None:
    """Map scene frames to the files of the same number. Empty `poses` only removes the driver, for a still."""
    image_user.driver_remove("frame_offset")
    if poses:
        first_frame = poses[0].frame
        image_user.frame_start = first_frame
        image_user.frame_offset = first_frame - 1
        image_user.frame_duration = len(poses)
        image_user.use_auto_refresh = True
        # Before `frame_start`, Blender requests the file that precedes the first one and would render magenta.
        image_user.driver_add("frame_offset").driver.expression = f"{first_frame - 1} + (frame < {first_frame})"


def _compute_transform_channels(
    portrait: bpy.types.Object, plane: Any, poses: list[FramePose]
) -> list[tuple[Any, str, list[Any]]]:
    """Return (object, data path, value per pose): the plane faces the camera, the shadow caster follows the head."""
    rotations, unwrapped_yaw_degrees = [], poses[0].yaw_degrees
    for pose in poses:
        unwrapped_yaw_degrees += math.remainder(pose.yaw_degrees - unwrapped_yaw_degrees, 360)
        rotations.append((-math.radians(pose.pitch_degrees), 0, math.radians(unwrapped_yaw_degrees)))
    channels: list[tuple[Any, str, list[Any]]] = [(plane, "rotation_euler", rotations)]
    if shadow_caster := find_part(portrait, "shadow"):
        placements = [pose.head_placement for pose in poses]
        channels.append((shadow_caster, "location", [(x, 0, z) for x, z, _ in placements]))
        channels.append((shadow_caster, "scale", [(scale,) * 3 for _, _, scale in placements]))
    return channels
