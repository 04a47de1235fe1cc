"""A random, posed upper body from Anny, in head space."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from ...core.types import Array
from .anny_model import EYE_BONES, EYES_TO_HEAD_CENTRE, HEAD_SHAPE_PATTERN, load_anny_model, sample_region_mask
from .meshes import compute_component_sizes, compute_vertex_normals, extract_submesh, subdivide_mesh

_REGION_NAMES = "lips", "ears", "eyelids", "inside-mouth"
_MIN_Z = -0.8  # metres; the body is cut off below

# Anny's phenotype parameters lie in 0..1.
_FEMININITY_BETA = 0.3, 0.3
_PHENOTYPE_BETA = 2, 2
_ANCESTRIES = "african", "asian", "caucasian"
_ANCESTRY_CONCENTRATION = 0.5  # of the Dirichlet distribution
_MIN_AGE, _AGE_SPAN = 0.58, 0.42
_HEIGHT_RANGE = 0.4, 0.55
_LOCAL_SHAPE_STD = 0.25

# Joint rotations in degrees; triples are about X, Y and Z.
_JOINT_STDS = ("head", (4, 3, 5)), ("neck02", (2, 2, 4)), ("spine02", (1.5, 1.5, 2))
_UPPER_ARM_RANGE = 22, 32
_LOWER_ARM_RANGE = 0, 30


class _Expression(NamedTuple):
    action_pattern: str  # the facial actions that move together
    probability: float
    max_strength: float


_EXPRESSIONS = (
    _Expression("mouthSmile|cheekSquint", 0.5, 0.8),
    _Expression("jawOpen", 0.2, 0.2),
    _Expression("mouthUpperUp|mouthLowerDown", 0.2, 0.4),
    _Expression("brow.*Up", 0.25, 0.7),
    _Expression("browDown|mouthFrown", 0.15, 0.6),
    _Expression("eyeSquint", 0.3, 0.5),
    _Expression("mouthPucker", 0.08, 0.4),
)
_EXPRESSION_STRENGTH_RANGE = 0.3, 1  # fraction of max_strength


@dataclass(frozen=True)
class Body:
    """A subdivided body without eyeballs."""

    vertices: Array  # [vertex_count, 3]
    normals: Array
    triangles: Array  # [triangle_count, 3]
    rest_vertices: Array  # without pose or expression: the coordinates of the procedural textures
    region_masks: dict[str, Array]  # [vertex_count] in 0..1
    eye_centres: Array  # [2, 3]
    eye_radius: float
    head_to_stage: Array  # [3, 3] rotation
    age: float  # from 0, a teenager, to 1
    femininity: float  # 0..1

    @property
    def mouth_centre(self) -> Array:
        """The centroid [3] of the lips at rest."""
        lips = self.region_masks["lips"]
        return np.asarray(lips @ self.rest_vertices / lips.sum())


def draw_body(rng: np.random.Generator) -> Body:
    """Draw a phenotype, a head shape, an expression and a pose."""
    model = load_anny_model()
    age, femininity = rng.random(), float(rng.beta(*_FEMININITY_BETA))
    shape = {
        "phenotype_kwargs": _draw_phenotype(rng, model, age, femininity),
        "local_changes_kwargs": _draw_head_shape(rng, model),
    }
    facial_actions = _draw_facial_actions(rng, model)
    with torch.no_grad():
        rest, posed = model(**shape), model(_draw_pose(rng), **shape, facial_actions=facial_actions)

    head_bone, eye_bones = model.bone_labels.index("head"), [model.bone_labels.index(name) for name in EYE_BONES]
    head_to_stage = (
        posed["bone_poses"][0, head_bone, :3, :3] @ rest["rest_bone_poses"][0, head_bone, :3, :3].T
    ).numpy()
    eye_centres, centre_offset = rest["rest_bone_heads"][0, eye_bones].numpy(), np.array([0, EYES_TO_HEAD_CENTRE, 0])
    posed_eye_midpoint = posed["bone_poses"][0, eye_bones, :3, 3].mean(0)
    rest_vertices = rest["rest_vertices"][0].numpy() - eye_centres.mean(0) - centre_offset
    vertices = (posed["vertices"][0] - posed_eye_midpoint).numpy() @ head_to_stage - centre_offset
    eye_centres = eye_centres - eye_centres.mean(0) - centre_offset
    is_eyeball, region_masks = _load_vertex_masks()
    eye_radius = np.median(np.linalg.norm(rest_vertices[is_eyeball][:, None] - eye_centres, axis=-1).min(1))

    attributes, triangles = extract_submesh(
        np.hstack([vertices, rest_vertices, region_masks]), model.faces.numpy(), ~is_eyeball & (vertices[:, 2] > _MIN_Z)
    )
    attributes, triangles = subdivide_mesh(*subdivide_mesh(attributes, triangles))
    return Body(
        vertices=attributes[:, :3],
        normals=compute_vertex_normals(attributes[:, :3], triangles),
        triangles=triangles,
        rest_vertices=attributes[:, 3:6],
        region_masks=dict(zip(_REGION_NAMES, attributes[:, 6:].T, strict=True)),
        eye_centres=eye_centres,
        eye_radius=float(eye_radius),
        head_to_stage=head_to_stage,
        age=age,
        femininity=femininity,
    )


def _draw_phenotype(rng: np.random.Generator, model: Any, age: float, femininity: float) -> dict[str, float]:
    phenotype = {name: rng.beta(*_PHENOTYPE_BETA) for name in model.phenotype_labels}
    phenotype |= dict(zip(_ANCESTRIES, rng.dirichlet([_ANCESTRY_CONCENTRATION] * len(_ANCESTRIES)), strict=True))
    return phenotype | {"age": _MIN_AGE + _AGE_SPAN * age, "gender": femininity, "height": rng.uniform(*_HEIGHT_RANGE)}


def _draw_head_shape(rng: np.random.Generator, model: Any) -> dict[str, float]:
    """Draw local shape changes that are equal on the left and the right."""
    base_names = {
        name: re.sub("^[lr]-", "", name) for name in model.local_change_labels if HEAD_SHAPE_PATTERN.match(name)
    }
    values = {base_name: rng.normal(0, _LOCAL_SHAPE_STD) for base_name in base_names.values()}
    return {name: values[base_name] for name, base_name in base_names.items()}


def _draw_facial_actions(rng: np.random.Generator, model: Any) -> dict[str, float]:
    actions: dict[str, float] = {}
    for action_pattern, probability, max_strength in _EXPRESSIONS:
        strength = rng.uniform(*_EXPRESSION_STRENGTH_RANGE) * max_strength * (rng.random() < probability)
        actions |= {name: strength for name in model.facial_action_labels if re.match(action_pattern, name)}
    return actions


def _draw_pose(rng: np.random.Generator) -> dict[str, torch.Tensor]:
    """Return bone transforms [1, 4, 4] for lowered arms and a slightly rotated head and chest."""
    euler_degrees = {bone: rng.normal(0, stds) for bone, stds in _JOINT_STDS}
    for suffix, sign in (("L", 1), ("R", -1)):
        euler_degrees[f"upperarm01.{suffix}"] = np.array([0, sign * rng.uniform(*_UPPER_ARM_RANGE), 0])
        euler_degrees[f"lowerarm01.{suffix}"] = np.array([rng.uniform(*_LOWER_ARM_RANGE), 0, 0])
    transforms = {bone: torch.eye(4)[None] for bone in euler_degrees}
    for bone, degrees in euler_degrees.items():
        transforms[bone][0, :3, :3] = torch.from_numpy(Rotation.from_euler("xyz", degrees, degrees=True).as_matrix())
    return transforms


@cache
def _load_vertex_masks() -> tuple[Array, Array]:
    """Return the eyeball mask [vertex_count] and the region masks [vertex_count, len(_REGION_NAMES)]."""
    model = load_anny_model()
    component_sizes = compute_component_sizes(model.faces.numpy(), len(model.template_vertices))
    is_eyeball = component_sizes == component_sizes.min()
    return is_eyeball, np.column_stack([sample_region_mask(model, name) for name in _REGION_NAMES])
