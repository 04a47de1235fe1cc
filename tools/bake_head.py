"""Bake models/l2r_models/head.safetensors from Anny: `pip install anny==0.6.2`, then run this file.

The shape basis is the principal components of random heads. The landmark network is run on simple renders of such
heads, which gives the surface point and the bias of every landmark without any labels. Lengths are metres, in the
head model's axes.
"""

import math
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import anny
import torch
from safetensors.torch import save_file
from scipy.spatial import KDTree
from torch import Tensor
from tqdm import tqdm

from l2r.imaging.colour import linear_to_srgb_bytes
from l2r.io.model_files import ensure_models
from l2r.perception.detection.faces import detect_faces, refine_face
from l2r.rendering.rasteriser import Fragments, rasterise_triangles
from l2r.stage.people.anny_model import EYE_BONES, EYES_TO_HEAD_CENTRE, HEAD_SHAPE_PATTERN, sample_region_mask
from l2r.stage.people.meshes import compute_component_sizes
from l2r_models.head import EXPRESSION_COUNT, SHAPE_COUNT, HeadModel, compute_vertex_normals
from l2r_models.interpolation import smoothstep

OUTPUT_PATH = Path(__file__).parents[1] / "models" / "l2r_models" / "head.safetensors"

# Sampling. Anny's phenotype parameters lie in 0..1.
SAMPLE_COUNT, BATCH_SIZE = 800, 50
MIN_NECK_Y, MAX_NECK_X = -0.175, 0.1
MIN_AGE, AGE_SPAN, MIN_HEIGHT, HEIGHT_SPAN = 0.45, 0.55, 0.4, 0.2
SHAPE_STD, EXPRESSION_STD, ASYMMETRY_FRACTION = 0.3, 0.4, 0.2
EXCLUDED_ACTION_PATTERN = re.compile(r"eyeLook|tongue|cheekPuff|mouthClose|jawForward")
MIN_FACE_Z = 0.05  # vertices in front of this measure a head's size
BASE_PCA_WEIGHT = 0.2  # the face gets 1 more

# Orthographic renders for the landmark network. Colours are linear RGB.
RENDER_COUNT, RENDER_SHAPE_FRACTION = 60, 0.5
IMAGE_SIZE, CENTRE_ROW, PIXELS_PER_METRE = 512, 220, 1500
SKIN_COLOUR, MIN_SKIN_GAIN, SKIN_GAIN_SPAN = (0.62, 0.38, 0.28), 0.3, 0.7
LIP_ABSORPTION = 0.15, 0.5, 0.4
BROW_CENTRE_X, BROW_HALF_LENGTH, BROW_HALF_THICKNESS, BROW_ABSORPTION = 0.033, 0.022, 0.004, 0.75
BROW_APEX_X, BROW_APEX_Y, BROW_CURVATURE = 0.036, 0.021, 12
IRIS_RADIUS, IRIS_ALBEDO, SCLERA_ALBEDO = 0.006, 0.03, 0.6
LIGHT_DIRECTION_MEAN, LIGHT_DIRECTION_STD, AMBIENT_GAIN, DIFFUSE_GAIN = (0, 0.5, 1), 0.25, 0.15, 0.9
MIN_BACKGROUND, BACKGROUND_SPAN = 0.05, 0.4
LANDMARK_AXIS_WEIGHTS = 1, 1, 0.25  # the network's depth is unreliable

# Vertex masks, as smoothstep edges.
FACE_EDGES_Z = 0.02, 0.06
JAW_EDGES_Y, THROAT_SETBACK = (-0.085, -0.12), 0.025
FOREHEAD_EDGES_Y, COLLAR_EDGES_Y = (0.09, 0.055), (-0.17, -0.135)
SKULL_EDGES, SKULL_BASE_SLOPE = (-0.085, -0.065), 0.55
TEMPLE_EAR_DISTANCE_EDGES = 0.06, 0.025


class HeadSampler:
    """Anny's head and neck, without the tongue and the inside of the mouth."""

    def __init__(self) -> None:
        self.model = anny.Anny(local_changes="default", facial_actions="all", phenotypes="all").to(dtype=torch.float32)
        self.eye_bones = [self.model.bone_labels.index(name) for name in EYE_BONES]
        self.vertex_indices: Any = slice(None)
        vertices, triangles = self.compute_vertices()[0], self.model.faces
        component_sizes = torch.from_numpy(compute_component_sizes(triangles.numpy(), len(vertices)))
        is_eye, is_skin = component_sizes == component_sizes.min(), component_sizes == component_sizes.max()
        is_inner_mouth = self._sample_mask("inside-mouth") > 0.5
        is_in_bounds = (vertices[:, 1] > MIN_NECK_Y) & (vertices[:, 0].abs() < MAX_NECK_X)
        is_selected = (is_eye | is_skin) & ~is_inner_mouth & is_in_bounds
        self.vertex_indices, head_triangles = triangles[is_selected[triangles].all(1)].unique(return_inverse=True)
        self.triangles, self.is_eye = head_triangles.T.contiguous(), is_eye[self.vertex_indices]
        self.lip_mask, self.ear_mask = self._sample_mask("lips"), self._sample_mask("ears")

    def compute_vertices(self, **parameters: dict[str, Tensor]) -> Tensor:
        """Return the rest vertices [batch, vertex_count, 3] for Anny's keyword `parameters`."""
        output = self.model(**parameters)
        eye_midpoint = output["rest_bone_heads"][:, self.eye_bones].mean(1, keepdim=True)
        x, y, z = (output["rest_vertices"] - eye_midpoint)[:, self.vertex_indices].unbind(-1)
        return torch.stack([x, z, EYES_TO_HEAD_CENTRE - y], -1)

    def draw_shapes(self, count: int) -> Tensor:
        """Draw neutral heads [count, vertex_count, 3] of equal size, since the fit solves for scale separately."""
        phenotype = {name: torch.rand(count) for name in self.model.phenotype_labels}
        phenotype["age"] = MIN_AGE + AGE_SPAN * torch.rand(count)
        phenotype["height"] = MIN_HEIGHT + HEIGHT_SPAN * torch.rand(count)
        names = [name for name in self.model.local_change_labels if HEAD_SHAPE_PATTERN.match(name)]
        local_changes = _draw_symmetric_values(names, count, SHAPE_STD, "^[lr]-")
        shapes = self.compute_vertices(phenotype_kwargs=phenotype, local_changes_kwargs=local_changes)
        sizes = shapes[:, shapes.mean(0)[:, 2] > MIN_FACE_Z].norm(dim=-1).mean(1)[:, None, None]
        normalised_shapes: Tensor = shapes * sizes.mean() / sizes
        return normalised_shapes

    def draw_expressions(self, count: int) -> Tensor:
        """Draw vertex offsets [count, vertex_count, 3] from the neutral expression."""
        names = [name for name in self.model.facial_action_labels if not EXCLUDED_ACTION_PATTERN.match(name)]
        values = _draw_symmetric_values(names, count, EXPRESSION_STD, "Left$|Right$")
        actions = {name: value.clamp(0, 1) for name, value in values.items()}
        return self.compute_vertices(facial_actions=actions) - self.compute_vertices()

    def _sample_mask(self, region_name: str) -> Tensor:
        return torch.from_numpy(sample_region_mask(self.model, region_name)).float()[self.vertex_indices]


def _draw_symmetric_values(names: list[str], count: int, std: float, side_pattern: str) -> dict[str, Tensor]:
    """Draw normal values [count] per name, nearly equal for names that differ only in `side_pattern`."""
    common = {re.sub(side_pattern, "", name): torch.randn(count) for name in names}
    return {
        name: std * (common[re.sub(side_pattern, "", name)] + ASYMMETRY_FRACTION * torch.randn(count)) for name in names
    }


def _compute_principal_components(offsets: Tensor, count: int, vertex_weights: Tensor) -> Tensor:
    """Return the first `count` weighted principal components of `offsets` [sample_count, vertex_count, 3]."""
    sample_weights = torch.linalg.svd((offsets * vertex_weights[:, None]).flatten(1), full_matrices=False).U[:, :count]
    return torch.einsum("sc,svx->cvx", sample_weights, offsets) / math.sqrt(len(offsets))


def _rasterise_head(sampler: HeadSampler, vertices: Tensor) -> Fragments:
    x, y, z = vertices.T
    columns, rows = IMAGE_SIZE / 2 + x * PIXELS_PER_METRE, CENTRE_ROW - y * PIXELS_PER_METRE
    return rasterise_triangles(columns, rows, z + 1, sampler.triangles, IMAGE_SIZE, IMAGE_SIZE)


def _draw_albedo(sampler: HeadSampler, fragments: Fragments, mean_shape: Tensor) -> Tensor:
    """Return [fragment_count, 3]: skin of a random tone with lips, brows and eyes, textured by the mean shape."""
    points = fragments.interpolate_attributes(mean_shape)
    masks = fragments.interpolate_attributes(torch.stack([sampler.lip_mask, sampler.is_eye.float()], 1))
    lip_mask, eye_mask = masks.T[..., None]
    skin_colour = torch.tensor(SKIN_COLOUR) * (MIN_SKIN_GAIN + SKIN_GAIN_SPAN * torch.rand(1))
    albedo: Tensor = skin_colour * (1 - lip_mask * torch.tensor(LIP_ABSORPTION))
    x, y, eye_x = points[:, 0].abs(), points[:, 1], mean_shape[sampler.is_eye, 0].abs().mean()
    height_above_brow = y - BROW_APEX_Y + BROW_CURVATURE * (x - BROW_APEX_X) ** 2
    brow_falloff = ((x - BROW_CENTRE_X) / BROW_HALF_LENGTH) ** 4 + (height_above_brow / BROW_HALF_THICKNESS) ** 2
    albedo = albedo * (1 - BROW_ABSORPTION * torch.exp(-brow_falloff))[:, None]
    is_iris = torch.hypot(x - eye_x, y)[:, None] < IRIS_RADIUS
    return albedo.lerp(torch.where(is_iris, IRIS_ALBEDO, SCLERA_ALBEDO).expand(-1, 3), eye_mask)


def _detect_landmarks(sampler: HeadSampler, vertices: Tensor, mean_shape: Tensor) -> Tensor:
    """Return the network's landmarks [468, 3] on a render of `vertices`; their depth has an unknown offset."""
    fragments = _rasterise_head(sampler, vertices)
    normals = fragments.interpolate_attributes(compute_vertex_normals(vertices, sampler.triangles))
    albedo = _draw_albedo(sampler, fragments, mean_shape)
    light_direction = torch.tensor(LIGHT_DIRECTION_MEAN) + LIGHT_DIRECTION_STD * torch.randn(3)
    cosine = (normals @ torch.nn.functional.normalize(light_direction, dim=0)).clamp(min=0)
    image = torch.full((IMAGE_SIZE * IMAGE_SIZE, 3), MIN_BACKGROUND + BACKGROUND_SPAN * torch.rand(1).item())
    image[fragments.pixel_indices] = albedo * (AMBIENT_GAIN + DIFFUSE_GAIN * cosine)[:, None]
    srgb = linear_to_srgb_bytes(image.view(IMAGE_SIZE, IMAGE_SIZE, 3).numpy())
    landmarks = torch.from_numpy(refine_face(srgb, detect_faces(srgb)[0]).landmarks).float()
    return (landmarks - torch.tensor([IMAGE_SIZE / 2, CENTRE_ROW, 0])) * torch.tensor([1, -1, -1]) / PIXELS_PER_METRE


def _embed_landmarks(sampler: HeadSampler, vertices: Tensor, landmarks: Tensor) -> tuple[Tensor, Tensor]:
    """Return the vertex indices and barycentric weights, both [468, 3], of the surface points nearest `landmarks`."""
    fragments = _rasterise_head(sampler, vertices)
    surface = fragments.interpolate_attributes(vertices)
    nearest_in_image = KDTree(surface[:, :2].numpy()).query(landmarks[:, :2].numpy())[1]
    landmarks = landmarks + torch.tensor([0, 0, 1]) * (surface[nearest_in_image, 2] - landmarks[:, 2]).median()
    axis_weights = torch.tensor(LANDMARK_AXIS_WEIGHTS)
    nearest = KDTree((surface * axis_weights).numpy()).query((landmarks * axis_weights).numpy())[1]
    return fragments.vertex_indices.T[nearest].contiguous(), fragments.barycentric_weights.T[nearest].contiguous()


def _compute_vertex_masks(mean_shape: Tensor, ear_mask: Tensor) -> dict[str, Tensor]:
    """Return HeadModel's masks, each [vertex_count] in 0..1."""
    _, y, z = mean_shape.T.numpy()
    front = smoothstep(*FACE_EDGES_Z, z + THROAT_SETBACK * smoothstep(*JAW_EDGES_Y, y))
    core = front * smoothstep(*FOREHEAD_EDGES_Y, y) * smoothstep(*COLLAR_EDGES_Y, y)
    skull = smoothstep(*SKULL_EDGES, y + SKULL_BASE_SLOPE * z)
    ear_distance = torch.cdist(mean_shape, mean_shape[ear_mask > 0.5]).amin(1).numpy()
    return {
        "core": torch.from_numpy(core) * (1 - ear_mask),
        "skull": torch.from_numpy(skull),
        "ears": ear_mask,
        "temples": torch.from_numpy(skull * smoothstep(*TEMPLE_EAR_DISTANCE_EDGES, ear_distance)),
    }


def main() -> None:
    """Write the head model to OUTPUT_PATH."""
    torch.manual_seed(0)
    ensure_models()
    sampler = HeadSampler()
    shapes = torch.cat([sampler.draw_shapes(BATCH_SIZE) for _ in range(SAMPLE_COUNT // BATCH_SIZE)])
    expressions = torch.cat([sampler.draw_expressions(BATCH_SIZE) for _ in range(SAMPLE_COUNT // BATCH_SIZE)])
    mean_shape = shapes.mean(0)
    vertex_weights = torch.from_numpy(BASE_PCA_WEIGHT + smoothstep(*FACE_EDGES_Z, mean_shape[:, 2].numpy()))
    shape_basis = _compute_principal_components(shapes - mean_shape, SHAPE_COUNT, vertex_weights)
    expression_basis = _compute_principal_components(expressions, EXPRESSION_COUNT, vertex_weights)

    heads = mean_shape.lerp(shapes[:RENDER_COUNT], RENDER_SHAPE_FRACTION)
    landmarks = torch.stack([_detect_landmarks(sampler, head, mean_shape) for head in tqdm(heads)])
    corners, weights = _embed_landmarks(sampler, heads.mean(0), landmarks.mean(0))
    errors = landmarks - (heads[:, corners] * weights[..., None]).sum(-2)
    errors[..., 2] -= errors[..., 2].mean(1, keepdim=True)

    model = HeadModel(
        mean=mean_shape,
        basis=torch.cat([shape_basis, expression_basis]).half(),
        triangles=sampler.triangles,
        landmark_corners=corners,
        landmark_weights=weights,
        landmark_bias=errors.mean(0),
        landmark_spread=errors[..., :2].std(0).norm(dim=-1),
        **_compute_vertex_masks(mean_shape, sampler.ear_mask),
    )
    save_file(asdict(model), OUTPUT_PATH, metadata={"format": "1"})


if __name__ == "__main__":
    main()
