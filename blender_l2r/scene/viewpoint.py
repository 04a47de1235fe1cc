"""The pose and projection of a camera or a viewport."""

from dataclasses import dataclass
from typing import Any

import bpy
from mathutils import Matrix

from ..utils.errors import UserError


@dataclass(frozen=True)
class Viewpoint:
    """A view in Blender's camera convention: it looks along its local -Z axis."""

    camera_to_scene: Matrix  # 4 x 4
    is_orthographic: bool
    focal_length_pixels: float  # pixels per metre at a depth of one metre, or at any depth if orthographic

    @classmethod
    def from_camera(cls, scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph) -> "Viewpoint":
        """Read the evaluated scene camera. A resolution percentage below 100 counts as 100."""
        if scene.camera is None or scene.camera.type != "CAMERA":
            raise UserError("The scene has no camera; add one, or click Add Orbit.")
        camera: Any = scene.camera.evaluated_get(depsgraph)
        render = scene.render
        projection = camera.calc_matrix_camera(depsgraph, x=render.resolution_x, y=render.resolution_y)
        width_pixels = render.resolution_x * max(render.resolution_percentage / 100, 1)
        return cls(camera.matrix_world, camera.data.type == "ORTHO", projection[0][0] * width_pixels / 2)
