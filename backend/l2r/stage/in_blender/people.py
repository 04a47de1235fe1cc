"""Add a person to the scene, from a model file or from a generated mesh."""

import math
import random
import re
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from mathutils import Euler, Matrix, Vector

from .scene import MatrixRows, add_object, ensure_node_tree, get_scene

_UPPER_ARM_PATTERN = re.compile(r"(left|right)_?arm$|upper_?arm(01)?[._]?[lr]?$", re.IGNORECASE)
_CLAVICLE_PATTERN = re.compile(r"(left|right)_?shoulder$|clavicle", re.IGNORECASE)
_HEAD_PATTERN = re.compile(r"(^|[:_ -])head$", re.IGNORECASE)
_CLAVICLE_DROP = 0.17  # fraction of the bone's length
_ARM_SPREAD_RANGE = 0.15, 0.35  # tangent of the angle from the vertical
_HEAD_STDS_DEGREES = 4, 3, 7  # about X, Y and Z
# Patterns of shape keys that move together, and the probability of each expression.
_EXPRESSIONS = (r"smileClose|mouthSmile", 0.35), (r"smileOpen", 0.25), (r"brow\w*Up", 0.2), (r"squint", 0.25)
_EXPRESSION_STRENGTH_RANGE = 0.3, 0.9
_SKIN_IOR = 1.4
_MATERIAL_ATTRIBUTE = "colour_and_roughness"


def import_person(path: str, seed: int) -> MatrixRows:
    """Import a glTF, FBX or OBJ model, pose it from `seed`, and return the two corners of its bounding box."""
    operators: Any = bpy.ops
    importers = {".fbx": operators.import_scene.fbx, ".obj": operators.wm.obj_import}
    importers.get(Path(path).suffix.lower(), operators.import_scene.gltf)(filepath=path)
    scene, rng = get_scene(), random.Random(seed)
    for scene_object in scene.objects:
        scene_object.animation_data_clear()
        if scene_object.type == "ARMATURE":
            _pose_armature(scene_object, rng)
    for light in [scene_object for scene_object in scene.objects if scene_object.type == "LIGHT"]:
        bpy.data.objects.remove(light)
    meshes = [candidate for candidate in scene.objects if candidate.type == "MESH" and candidate.visible_get()]
    if not meshes:
        raise ValueError("the file contains no visible mesh")
    _set_expression(rng)
    scene.view_layers[0].update()
    corners = np.array([mesh.matrix_world @ Vector(corner) for mesh in meshes for corner in mesh.bound_box])
    return [corners.min(0).tolist(), corners.max(0).tolist()]


def _set_expression(rng: random.Random) -> None:
    for pattern, probability in _EXPRESSIONS:
        strength = rng.uniform(*_EXPRESSION_STRENGTH_RANGE) * (rng.random() < probability)
        for shape_keys in bpy.data.shape_keys:
            for shape_key in shape_keys.key_blocks:
                if re.search(pattern, shape_key.name, re.IGNORECASE):
                    shape_key.value = strength


def _pose_armature(armature: Any, rng: random.Random) -> None:
    """Lower the arms from a T-pose or A-pose, and rotate the head slightly."""
    for bone in armature.pose.bones:
        axis = armature.matrix_world.to_3x3() @ (bone.children[0].head - bone.head) if bone.children else None
        if axis and _CLAVICLE_PATTERN.search(bone.name):
            target = axis - Vector((0, 0, _CLAVICLE_DROP * axis.length))
            _rotate_bone(armature, bone, axis.rotation_difference(target).to_matrix())
        elif axis and _UPPER_ARM_PATTERN.search(bone.name):
            target = axis.xy.normalized().to_3d() * rng.uniform(*_ARM_SPREAD_RANGE) - Vector((0, 0, 1))
            _rotate_bone(armature, bone, axis.rotation_difference(target).to_matrix())
        elif _HEAD_PATTERN.search(bone.name):
            angles = [math.radians(rng.gauss(0, std)) for std in _HEAD_STDS_DEGREES]
            _rotate_bone(armature, bone, Euler(angles).to_matrix())


def _rotate_bone(armature: Any, bone: Any, rotation: Any) -> None:
    """Apply the 3 x 3 world-space `rotation` about the head of `bone`."""
    pivot = Matrix.Translation(armature.matrix_world @ bone.head)
    world_transform = pivot @ rotation.to_4x4() @ pivot.inverted()
    bone.matrix = armature.matrix_world.inverted() @ world_transform @ armature.matrix_world @ bone.matrix
    get_scene().view_layers[0].update()


def transform_person(matrix: MatrixRows) -> None:
    """Apply the 4 x 4 `matrix` to everything but the camera, through a new parent."""
    scene = get_scene()
    roots = [candidate for candidate in scene.objects if candidate.parent is None and candidate != scene.camera]
    parent = add_object("Transform", None)
    parent.matrix_world = Matrix(matrix)
    for root in roots:
        root.parent = parent


def build_person(path: str) -> None:
    """Create a mesh from an .npz of `vertices`, `triangles` and per-vertex `material` (linear RGB, roughness)."""
    with np.load(path) as arrays:
        vertices, triangles, material = arrays["vertices"], arrays["triangles"], arrays["material"]
    mesh: Any = bpy.data.meshes.new("Person")
    mesh.from_pydata(vertices.tolist(), [], triangles.tolist(), shade_flat=False)
    mesh.color_attributes.new(_MATERIAL_ATTRIBUTE, "FLOAT_COLOR", "POINT").data.foreach_set("color", material.ravel())
    mesh.materials.append(bpy.data.materials.new("Person"))
    tree = ensure_node_tree(mesh.materials[0])
    bsdf = next(node for node in tree.nodes if node.type == "BSDF_PRINCIPLED")
    bsdf.inputs["IOR"].default_value = _SKIN_IOR
    attribute = tree.nodes.new("ShaderNodeVertexColor")
    attribute.layer_name = _MATERIAL_ATTRIBUTE
    tree.links.new(attribute.outputs["Color"], bsdf.inputs["Base Color"])
    tree.links.new(attribute.outputs["Alpha"], bsdf.inputs["Roughness"])
    add_object("Person", mesh)
