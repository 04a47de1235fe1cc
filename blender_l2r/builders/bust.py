"""The person as a triangle mesh: the textured 3D bust, and the shadow caster of the relit plane."""

from typing import Any

import bpy

from ..datablocks.parts import ensure_part, find_part
from ..utils.lazy_numpy import np
from .principled_material import NamedArrays, assign_textures

_SUBJECT_KEY_PROPERTY = "l2r_subject"


def has_shadow_caster(portrait: bpy.types.Object | None, subject_key: str) -> bool:
    """Return whether `portrait` has a shadow caster that was built for `subject_key`."""
    shadow_caster: Any = portrait and find_part(portrait, "shadow")
    return bool(shadow_caster) and shadow_caster.data.get(_SUBJECT_KEY_PROPERTY) == subject_key


def build_shadow_caster(portrait: bpy.types.Object, bust_arrays: NamedArrays, subject_key: str) -> None:
    """Build a bust that only shadow rays hit, and that casts the shadow instead of the plane.

    `bust_arrays` has "vertices" [vertex_count, 3] in metres and "triangles" [triangle_count, 3].
    """
    is_new = find_part(portrait, "shadow") is None
    caster = ensure_part(portrait, "shadow")
    _replace_geometry(caster.data, bust_arrays)
    caster.data[_SUBJECT_KEY_PROPERTY] = subject_key
    if is_new:
        caster.visible_camera = caster.visible_diffuse = caster.visible_glossy = False
        caster.visible_transmission = caster.visible_volume_scatter = False
        caster.hide_probe_volume = caster.hide_probe_sphere = caster.hide_probe_plane = caster.hide_select = True
        ensure_part(portrait, "plane").visible_shadow = False


def build_bust(portrait: bpy.types.Object, bust_arrays: NamedArrays) -> None:
    """Build the textured bust from "vertices", "triangles", per-loop "uvs", per-vertex "normals" and PNG files."""
    bust = ensure_part(portrait, "bust")
    mesh = bust.data
    _replace_geometry(mesh, bust_arrays)
    mesh.uv_layers.new().data.foreach_set("uv", bust_arrays["uvs"].ravel())
    mesh.shade_smooth()
    mesh.normals_split_custom_set_from_vertices(bust_arrays["normals"])
    assign_textures(bust, {name: content for name, content in bust_arrays.items() if name.endswith(".png")})


def _replace_geometry(mesh: Any, bust_arrays: NamedArrays) -> None:
    vertex_indices = bust_arrays["triangles"].astype(np.int32).ravel()
    mesh.clear_geometry()
    mesh.vertices.add(len(bust_arrays["vertices"]))
    mesh.loops.add(len(vertex_indices))
    mesh.polygons.add(len(vertex_indices) // 3)
    mesh.vertices.foreach_set("co", bust_arrays["vertices"].ravel())
    mesh.loops.foreach_set("vertex_index", vertex_indices)
    mesh.polygons.foreach_set("loop_start", np.arange(0, len(vertex_indices), 3, dtype=np.int32))
    mesh.update(calc_edges=True)
