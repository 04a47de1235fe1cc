"""Fitting of the morphable head model, and of the photo's camera, to a face's landmarks.

Results are in the axes of the photo's camera, in metres: x right, y up, z towards the camera, with the origin at the
head's centre.
"""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np
import torch
from safetensors.torch import load
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation
from torch import Tensor

from l2r_models.head import SHAPE_COUNT, HeadModel, compute_vertex_normals

from ..core.types import Array
from ..rendering.rasteriser import rasterise_triangles
from ..scene.camera import PHOTO_FOCAL_LENGTH, Window
from .detection.landmarks import FACE_LENGTH_METRES, Face

_DISTANCE_RANGE_METRES = (0.7, 3.0)
_DEPTH_NOISE_RATIO = 6  # the noise of a landmark's z relative to that of its x and y
_LANDMARK_NOISE_FLOOR_METRES = 0.002
_ITERATION_COUNT = 12
_WARP_SIGMA_METRES = 0.012
_NECK_ROTATION_FRACTION = 0.5
_REVERSED_PROXIMITY_OFFSET = 9  # exceeds every perspective scale, so that reversed proximities stay positive
_IMAGE_TO_CAMERA_SIGNS = (1, -1, -1)


@dataclass(frozen=True)
class HeadMaps:
    """The rasterised head. All maps are [height, width], except `normals`."""

    covered: Array  # boolean
    z: Array  # metres
    core: Array  # this and the next two are the region weights of `HeadModel`, in 0..1
    skull: Array
    temples: Array
    normals: Array  # [height, width, 3]


@dataclass(frozen=True)
class FittedHead:
    """The posed head mesh, and the camera that projects it onto the photo."""

    vertices: Tensor  # [count, 3]
    landmarks: Tensor  # [468, 3]
    rotation: Array  # [3, 3], from the head model's axes to the camera's
    centre: Array  # the projection (x, y) of the head's centre, in the photo's pixels
    pixels_per_metre: float  # at the head's centre
    distance: float  # metres from the camera to the head's centre
    identity: Array  # the shape coefficients, without those of the expression

    def box_to_window(self, left: float, top: float, right: float, bottom: float) -> Window:
        """Convert a box in the photo's pixels to a window in metres at the head's centre."""
        x, y = self.centre
        return Window(*(float(edge / self.pixels_per_metre) for edge in (left - x, right - x, y - bottom, y - top)))

    def rasterise_maps(self, window: Window, shape: tuple[int, ...], from_behind: bool = False) -> HeadMaps:
        """Rasterise the head over `window` from the photo's camera; with `from_behind`, its farthest surface."""
        model = load_head_model()
        height, width = shape[:2]
        x, y, z = self.vertices.T
        perspective_scale = 1 / (1 - z / self.distance)
        columns = (x * perspective_scale - window.left) * width / window.width
        rows = (window.top - y * perspective_scale) * height / window.height
        if from_behind:
            proximity, triangles = _REVERSED_PROXIMITY_OFFSET - perspective_scale, model.triangles.flip(0)
        else:
            proximity, triangles = perspective_scale, model.triangles
        fragments = rasterise_triangles(columns, rows, proximity, triangles, height, width)

        scalars = torch.stack([torch.ones_like(z), z, model.core, model.skull, model.temples], 1)
        attributes = torch.cat([scalars, compute_vertex_normals(self.vertices, model.triangles)], 1)
        pixels = attributes.new_zeros(height * width, attributes.shape[1])
        pixels.index_copy_(0, fragments.pixel_indices, fragments.interpolate_attributes(attributes))
        layers = pixels.view(height, width, attributes.shape[1]).numpy()
        coverage, depth, core, skull, temples = layers.transpose(2, 0, 1)[:5]
        return HeadMaps(coverage > 0.5, depth, core, skull, temples, layers[..., 5:])


@cache
def load_head_model() -> HeadModel:
    """Load the bundled morphable model onto the CPU."""
    tensors = load(files("l2r_models").joinpath("head.safetensors").read_bytes())
    return HeadModel(**tensors | {"basis": tensors["basis"].float()})


def create_mean_face(centre: Array, size_pixels: float) -> Face:
    """Return the frontal landmarks of the model's mean head, with the given `centre` (x, y) and face length."""
    face = pose_mean_face(np.zeros(2), 1, np.eye(3))
    face = face.scale_landmarks(size_pixels / face.size)
    return Face(face.landmarks + np.append(centre - face.centre, 0))


def pose_mean_face(head_centre: Array, pixels_per_metre: float, rotation: Array) -> Face:
    """Return the landmarks of the mean head at `head_centre` (x, y), with `rotation` [3, 3] into the camera's axes."""
    points = compute_mean_landmarks(load_head_model()) @ rotation.T * _IMAGE_TO_CAMERA_SIGNS
    return Face(points * pixels_per_metre + np.append(head_centre, 0))


def fit_head(face: Face, long_side_pixels: int, identity: Array | None = None) -> FittedHead:
    """Fit the head to `face` by alternating a similarity transform (Procrustes) with ridge regression of the shape.

    `long_side_pixels` is the photo's, and sets the focal length. Given `identity`, only the expression is fitted. The
    problem is small, so it always runs on the CPU.
    """
    model = load_head_model()
    basis = model.interpolate_landmarks(model.basis).double().numpy()
    noise = model.landmark_spread.numpy()[:, None] + _LANDMARK_NOISE_FLOOR_METRES
    weights = 1 / noise / np.array([1, 1, _DEPTH_NOISE_RATIO])
    fixed_coefficients = np.zeros(0) if identity is None else identity
    fixed_basis = basis[: len(fixed_coefficients)]
    identity_offsets = np.tensordot(fixed_coefficients, fixed_basis, 1)
    mean = compute_mean_landmarks(model) + identity_offsets
    basis = basis[len(fixed_coefficients) :]

    points = face.landmarks * _IMAGE_TO_CAMERA_SIGNS
    centre, pixels_per_metre = np.array([*face.centre, 0]) * _IMAGE_TO_CAMERA_SIGNS, face.size / FACE_LENGTH_METRES
    shape, rotation = mean, np.eye(3)
    for _ in range(_ITERATION_COUNT):
        distance = float(np.clip(PHOTO_FOCAL_LENGTH * long_side_pixels / pixels_per_metre, *_DISTANCE_RANGE_METRES))
        observed = (points - centre) / pixels_per_metre
        observed[:, :2] *= 1 - (shape @ rotation.T)[:, 2:] / distance  # undo perspective with the model's depths
        rotation, scale, translation = _fit_similarity(shape, observed, weights)
        centre, pixels_per_metre = centre + translation * pixels_per_metre, pixels_per_metre * scale
        observed = (observed - translation) / scale

        design = (basis @ rotation.T * weights).reshape(len(basis), -1)
        residual = ((observed - mean @ rotation.T) * weights).ravel()
        coefficients = np.linalg.solve(design @ design.T + np.eye(len(basis)), design @ residual)
        shape = mean + np.tensordot(coefficients, basis, 1)

    coefficients = np.concatenate([fixed_coefficients, coefficients])
    posed_vertices = _pose_vertices(model, coefficients, rotation)
    posed_vertices[:, :2] += _compute_residual_warp(shape @ rotation.T, observed, posed_vertices)
    vertices = torch.from_numpy(posed_vertices).float()
    return FittedHead(
        vertices=vertices,
        landmarks=model.interpolate_landmarks(vertices),
        rotation=rotation,
        centre=(centre * _IMAGE_TO_CAMERA_SIGNS)[:2],
        pixels_per_metre=float(pixels_per_metre),
        distance=distance,
        identity=coefficients[:SHAPE_COUNT],
    )


def fit_mean_face(face: Face) -> tuple[Array, float]:
    """Return the rotation [3, 3] and the pixels per metre of the similarity transform from the mean face to `face`.

    The shape is fixed, so it cannot absorb part of the pitch as it does in `fit_head`.
    """
    points = face.landmarks * _IMAGE_TO_CAMERA_SIGNS
    return _fit_similarity(compute_mean_landmarks(load_head_model()), points, np.ones_like(points))[:2]


def compute_mean_landmarks(model: HeadModel) -> Array:
    """Return the landmarks [468, 3] that the detector reports for the mean head."""
    return (model.interpolate_landmarks(model.mean) + model.landmark_bias).double().numpy()


def _fit_similarity(source: Array, target: Array, weights: Array) -> tuple[Array, float, Array]:
    """Return the rotation, scale and translation from `source` to `target` [count, 3]; `weights` affect the scale."""
    source_offsets, target_offsets = source - source.mean(0), target - target.mean(0)
    rotation = Rotation.align_vectors(target_offsets, source_offsets)[0].as_matrix()
    rotated = source_offsets @ rotation.T
    scale = (rotated * target_offsets * weights**2).sum() / (rotated**2 * weights**2).sum()
    return rotation, scale, target.mean(0) - scale * rotation @ source.mean(0)


def _pose_vertices(model: HeadModel, coefficients: Array, rotation: Array) -> Array:
    """Return vertices [count, 3] by linear blend skinning: the skull takes all of `rotation`, the neck a part."""
    rest_vertices = model.compute_vertices(torch.from_numpy(coefficients).float()).numpy()
    neck_rotation = Rotation.from_rotvec(Rotation.from_matrix(rotation).as_rotvec() * _NECK_ROTATION_FRACTION)
    neck_vertices = neck_rotation.apply(rest_vertices)
    return np.asarray(neck_vertices + model.skull.numpy()[:, None] * (rest_vertices @ rotation.T - neck_vertices))


def _compute_residual_warp(fitted: Array, observed: Array, vertices: Array) -> Array:
    """Interpolate the (x, y) landmark residuals at `vertices` with Gaussian radial basis functions."""

    def evaluate_kernel(points: Array) -> Array:
        kernel: Array = np.exp(-0.5 * (cdist(points, fitted) / _WARP_SIGMA_METRES) ** 2)
        return kernel

    coefficients = np.linalg.solve(evaluate_kernel(fitted) + np.eye(len(observed)), (observed - fitted)[:, :2])
    offsets: Array = evaluate_kernel(vertices) @ coefficients
    return offsets
