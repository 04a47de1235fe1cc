"""Inverse lighting: fit a key light and low-frequency basis lights to the shading of a portrait's skin."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from l2r_models.delighter.channels import TEXEL_SIZE

from ..core.types import Array
from ..imaging.colour import compute_luminance
from ..imaging.filters import resize_image
from ..imaging.tensor_maps import resize_map
from ..perception.cutout import Cutout
from ..perception.skin import segment_skin
from ..reconstruction.appearance.colour_cast import compute_network_cast
from ..reconstruction.appearance.delighting import remove_lighting
from ..reconstruction.appearance.initial_estimate import InitialEstimate
from ..reconstruction.appearance.light_fitting import compute_robust_weights, compute_specular_gain, solve_light_weights
from ..rendering.height_field import HeightField
from ..rendering.light_sources import BASIS_DIRECTION_COUNT, get_basis_directions
from ..rendering.shadows import compute_shadow_map
from ..rendering.view import View
from ..scene.camera import Camera
from ..scene.environment import DirectionalLight
from ..scene.equirectangular import (
    MAP_HEIGHT,
    compute_fibonacci_directions,
    compute_map_directions,
    resize_environment_map,
    sample_environment_map,
)

_MAX_SAMPLE_COUNT = 2500
_BODY_SKIN_CONFIDENCE = 0.3  # relative to facial skin
_MIN_BODY_SKIN_ALPHA = 0.95
_MIN_RELATIVE_CONFIDENCE = 0.03
_ALBEDO_OFFSET = 0.02  # added before dividing by albedo
_SHADING_EPSILON = 1e-9

_PRIOR_MAP_HEIGHT = 16
_PRIOR_SHADING_OFFSET = 0.1  # added before dividing by the prior's shading
_PRIOR_FRACTION = 0.7  # of the observed brightness; the remainder is left for the key light
_BASIS_RIDGE = 0.008 / BASIS_DIRECTION_COUNT  # the regularisation towards the prior
_KEY_RIDGE = 0.00016
_COLOUR_RIDGE_FACTOR = 30  # on both, for the regularisation of a channel towards the grey solution
_BASIS_SHARPNESS = 25  # the concentration of the spherical Gaussian that represents a basis light

_KEY_CANDIDATE_COUNT = 500  # over the sphere
_KEY_ANGULAR_RADIUS = 0.1  # radians
_MIN_KEY_COSINE = 0.87  # between a candidate and the peak of the low-frequency light

_NETWORK_CAST_WEIGHT = 0.25  # low, because the delighter attributes part of a dark complexion to blue light


@dataclass(frozen=True)
class _ShadingSamples:
    """The observed shading at a subset of skin texels."""

    height_field: HeightField
    texel_indices: Array  # [samples], into the flattened height field
    shading: Array  # [samples, 3], with a mean of 1 on the face
    confidence: Array  # [samples]
    skin_luminance: float
    camera_distance: float  # metres
    colour_cast: Array  # the delighter's estimate, in log chroma

    def build_design_matrix(self, light_directions: Tensor, transport: Tensor) -> Array:
        """Return the shading [samples, lights] under unit lights, from diffuse `transport` [lights, height, width]."""
        indices = torch.from_numpy(self.texel_indices).to(light_directions.device)
        view = View.from_camera(Camera(distance=self.camera_distance), light_directions.device)
        view_vectors = view.compute_view_vectors(self.height_field.points.flatten(1)[:, indices])
        normals = self.height_field.normals.flatten(1)[:, indices]
        specular_gain = compute_specular_gain(light_directions, normals, view_vectors, self.skin_luminance)
        return (transport.flatten(1)[:, indices] * specular_gain).T.cpu().double().numpy()


def fit_environment_map(cutout: Cutout, prior_radiance: Array, device: torch.device) -> tuple[Array, Array]:
    """Return an equirectangular map of arbitrary brightness and mean colour, and the skin's colour cast in log chroma.

    The map `prior_radiance` determines the directions that the face does not constrain, such as those behind it.
    """
    samples = _sample_shading(cutout, device)
    height_field, basis_directions = samples.height_field, get_basis_directions(device)
    transport = resize_map(height_field.transport, height_field.points.shape[1:])
    basis_design = samples.build_design_matrix(basis_directions, transport) * 4 / BASIS_DIRECTION_COUNT
    directions = basis_directions.cpu().numpy() @ Camera().axes.T  # in portrait space
    luminance = compute_luminance(samples.shading)

    # Fit the basis lights alone, to weight the samples and to restrict the search for the key light.
    prior_map = resize_environment_map(prior_radiance, _PRIOR_MAP_HEIGHT)
    prior = compute_luminance(sample_environment_map(prior_map, directions[None])[0])
    prior_gain = np.average(luminance / (basis_design @ prior + _PRIOR_SHADING_OFFSET), weights=samples.confidence)
    prior, ridge = prior * prior_gain * _PRIOR_FRACTION, np.full(BASIS_DIRECTION_COUNT, _BASIS_RIDGE)
    sample_weights = compute_robust_weights(basis_design, luminance, samples.confidence, prior, ridge)
    basis_weights, _ = solve_light_weights(basis_design, luminance, sample_weights, prior, ridge)
    key_directions = _select_key_candidates(directions, basis_weights)

    # Refit with one candidate at a time, and keep the one with the lowest cost.
    key_design = _build_key_design_matrix(samples, basis_directions.new_tensor(key_directions @ Camera().axes))
    prior, ridge = np.append(prior, 0), np.append(ridge, _KEY_RIDGE)
    solutions, costs = zip(
        *(
            solve_light_weights(np.column_stack([basis_design, column]), luminance, sample_weights, prior, ridge)
            for column in key_design.T
        ),
        strict=True,
    )
    best_index = int(np.argmin(costs))

    design, colour_ridge = np.column_stack([basis_design, key_design[:, best_index]]), ridge * _COLOUR_RIDGE_FACTOR
    colours = np.column_stack(
        [
            solve_light_weights(design, channel, sample_weights, solutions[best_index], colour_ridge)[0]
            for channel in samples.shading.T
        ]
    )
    key_light = DirectionalLight(key_directions[best_index], np.pi * colours[-1], _KEY_ANGULAR_RADIUS)
    return _render_environment_map(directions, colours[:-1], key_light), samples.colour_cast * _NETWORK_CAST_WEIGHT


def _sample_shading(cutout: Cutout, device: torch.device) -> _ShadingSamples:
    """Divide the photo by the delighter's albedo on the skin, and normalise the mean colour of the quotient."""
    estimate = InitialEstimate(cutout, device)
    grid, shape, alpha = estimate.grid, estimate.network_shape, estimate.network_alpha
    rgb = grid.resample_image(cutout.rgb).clip(0)
    delit = remove_lighting(estimate, rgb, None, device)
    relief, photo, albedo = delit.relief, resize_image(rgb, shape), resize_image(delit.albedo, shape)
    points = grid.unproject_depth(relief.front, estimate.distance)
    height_field = HeightField.from_arrays(points, relief.front_normals, relief.inset, grid, shape, device)

    tinted_albedo = albedo * delit.skin_colour / compute_luminance(delit.skin_colour)
    skin = segment_skin(tinted_albedo, alpha, estimate.network_face, TEXEL_SIZE, estimate.visibility)
    body_skin = _BODY_SKIN_CONFIDENCE * skin.likelihood * (1 - skin.features) * (alpha > _MIN_BODY_SKIN_ALPHA)
    confidence = np.maximum(skin.facial_skin, body_skin).ravel()
    texel_indices = np.flatnonzero(confidence > _MIN_RELATIVE_CONFIDENCE * confidence.max())
    texel_indices = texel_indices[:: len(texel_indices) // _MAX_SAMPLE_COUNT + 1]

    shading = photo / (albedo + _ALBEDO_OFFSET)
    relative_shading = shading / (skin.compute_mean(shading) + _SHADING_EPSILON)
    skin_colour = skin.compute_mean(photo)
    return _ShadingSamples(
        height_field=height_field,
        texel_indices=texel_indices,
        shading=relative_shading.reshape(-1, 3)[texel_indices].astype(np.float64),
        confidence=confidence[texel_indices],
        skin_luminance=float(compute_luminance(skin_colour)),
        camera_distance=estimate.distance,
        colour_cast=compute_network_cast(skin_colour, delit.skin_colour),
    )


def _select_key_candidates(basis_directions: Array, basis_weights: Array) -> Array:
    """Return directions [count, 3] around the peak of the smoothed `basis_weights`."""
    smoothing_kernel = np.exp(_BASIS_SHARPNESS / 2 * (basis_directions @ basis_directions.T - 1))
    peak_direction = basis_directions[(smoothing_kernel @ basis_weights).argmax()]
    candidates = compute_fibonacci_directions(_KEY_CANDIDATE_COUNT)
    return np.asarray(candidates[candidates @ peak_direction > _MIN_KEY_COSINE])


def _build_key_design_matrix(samples: _ShadingSamples, light_directions: Tensor) -> Array:
    """Return the shading [samples, lights] under shadow-casting lights; `light_directions` are in camera axes."""
    height_field = samples.height_field
    depth, occluder_depth = height_field.points[2:], height_field.occluder_depth
    shadow_maps = [
        compute_shadow_map(depth, occluder_depth, height_field.texel_size, direction, _KEY_ANGULAR_RADIUS)
        for direction in light_directions.tolist()
    ]
    cosines = torch.tensordot(light_directions, height_field.normals, 1).clamp(min=0)
    return samples.build_design_matrix(light_directions, torch.cat(shadow_maps) * cosines)


def _render_environment_map(basis_directions: Array, basis_colours: Array, key_light: DirectionalLight) -> Array:
    """Return radiance [MAP_HEIGHT, 2 * MAP_HEIGHT, 3]: the interpolated basis lights plus `key_light`."""
    map_directions = compute_map_directions(MAP_HEIGHT // 4)
    basis_radiance = softmax(_BASIS_SHARPNESS * map_directions @ basis_directions.T, -1) @ basis_colours
    key_radiance = key_light.compute_lobe(MAP_HEIGHT) * key_light.irradiance
    return np.asarray(resize_image(basis_radiance, (MAP_HEIGHT, 2 * MAP_HEIGHT)) + key_radiance, np.float32)
