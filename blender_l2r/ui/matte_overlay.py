"""Drawing the matte preview: the tinted photo over the portrait in a viewport, and the outline over a canvas."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import bpy
import gpu
from gpu_extras.batch import batch_for_shader
from mathutils import Matrix

from ..pipeline.matte_preview import MattePreview
from ..properties.portrait_settings import get_portrait_settings
from ..scene.photo_plane import compute_photo_to_scene
from ..utils.errors import UserError
from ..utils.lazy_numpy import np
from ..utils.state import get_state

_STROKE_COLOUR = 1, 0.9, 0, 1
_STROKE_WIDTH_PIXELS = 3
_CORNERS = (0, 0), (1, 0), (0, 1), (1, 1)
_VERTEX_SOURCE = "void main() { uv = position; gl_Position = photo_to_clip * vec4(position, 0.0, 1.0); }"
# The overlay's frame buffer takes linear colours.
_FRAGMENT_SOURCE = """
void main() {
    vec4 texel = texture(image, uv);
    vec3 outside = mix(texel.rgb, vec3(dot(texel.rgb, vec3(1.0 / 3.0))), 0.7) * 0.4 + vec3(0.0, 0.04, 0.3);
    float distance_pixels = abs(texel.a - 0.5) / max(fwidth(texel.a), 1e-4);
    colour = is_outline ? vec4(1.0, 0.8, 0.0, 1.0 - smoothstep(0.5, 1.2, distance_pixels))
                        : vec4(pow(mix(outside, texel.rgb, texel.a), vec3(2.2)), 1.0);
}
"""


@dataclass
class _OverlayResources:
    """The draw handlers, and the GPU objects that the first drawing creates."""

    handlers: list[tuple[Any, Any]] = field(default_factory=list)  # with their space types
    shader: Any = None
    texture: Any = None
    texture_pixels: Any = None


def _draw_in_viewport() -> None:
    preview = get_state(MattePreview)
    if not (preview.is_picking and preview.portrait and preview.photo_window) or preview.pixels is None:
        return
    with suppress(UserError), gpu.matrix.push_pop():  # type: ignore[attr-defined]  # it may have been deleted
        gpu.matrix.multiply_matrix(compute_photo_to_scene(preview.portrait.get_datablock(), preview.photo_window))
        _draw_photo(preview.pixels, is_outline=False)
        if len(preview.stroke_points) > 1:
            _draw_stroke(preview.stroke_points)


def _draw_in_image_editor() -> None:
    preview, space = get_state(MattePreview), bpy.context.space_data
    if preview.portrait is None or preview.pixels is None or not isinstance(space, bpy.types.SpaceImageEditor):
        return
    with suppress(UserError), gpu.matrix.push_pop():  # type: ignore[attr-defined]
        if space.image and space.image == get_portrait_settings(preview.portrait.get_datablock()).matte_fix:
            gpu.matrix.multiply_matrix(Matrix.Translation((0, 1, 0)) @ Matrix.Diagonal((1, -1, 1, 1)))
            _draw_photo(preview.pixels, is_outline=True)


def _draw_photo(pixels: Any, is_outline: bool) -> None:
    """Draw the unit square, whose origin is the top left corner of `pixels`."""
    resources = get_state(_OverlayResources)
    shader = resources.shader = resources.shader or _create_shader()
    if resources.texture_pixels is not pixels:
        gpu_types: Any = gpu.types
        buffer = gpu_types.Buffer("FLOAT", pixels.size, pixels.ravel() / np.float32(255))
        resources.texture = gpu_types.GPUTexture(pixels.shape[1::-1], format="RGBA8", data=buffer)
        resources.texture_pixels = pixels
    shader.bind()
    shader.uniform_float("photo_to_clip", gpu.matrix.get_projection_matrix() @ gpu.matrix.get_model_view_matrix())
    shader.uniform_bool("is_outline", [is_outline])
    shader.uniform_sampler("image", resources.texture)
    gpu.state.blend_set("ALPHA")
    batch_for_shader(shader, "TRI_STRIP", {"position": _CORNERS}).draw(shader)
    gpu.state.blend_set("NONE")


def _draw_stroke(points: list[tuple[float, float]]) -> None:
    shader: Any = gpu.shader.from_builtin("POLYLINE_UNIFORM_COLOR")
    shader.uniform_float("viewportSize", gpu.state.viewport_get()[2:])
    shader.uniform_float("lineWidth", _STROKE_WIDTH_PIXELS)
    shader.uniform_float("color", _STROKE_COLOUR)
    batch_for_shader(shader, "LINE_STRIP", {"pos": [(x, y, 0) for x, y in points]}).draw(shader)


def _create_shader() -> Any:
    gpu_types: Any = gpu.types
    interface, description = gpu_types.GPUStageInterfaceInfo("l2r_matte"), gpu_types.GPUShaderCreateInfo()
    interface.smooth("VEC2", "uv")
    description.push_constant("MAT4", "photo_to_clip")
    description.push_constant("BOOL", "is_outline")
    description.sampler(0, "FLOAT_2D", "image")
    description.vertex_in(0, "VEC2", "position")
    description.vertex_out(interface)
    description.fragment_out(0, "VEC4", "colour")
    description.vertex_source(_VERTEX_SOURCE)
    description.fragment_source(_FRAGMENT_SOURCE)
    return gpu.shader.create_from_info(description)


def register() -> None:
    """Add the draw handlers."""
    callbacks: Any = (bpy.types.SpaceView3D, _draw_in_viewport), (bpy.types.SpaceImageEditor, _draw_in_image_editor)
    get_state(_OverlayResources).handlers = [
        (space_type, space_type.draw_handler_add(draw, (), "WINDOW", "POST_VIEW")) for space_type, draw in callbacks
    ]


def unregister() -> None:
    """Remove the draw handlers."""
    for space_type, handler in get_state(_OverlayResources).handlers:
        space_type.draw_handler_remove(handler, "WINDOW")
