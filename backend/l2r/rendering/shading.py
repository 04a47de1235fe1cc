"""Diffuse and specular shading of a height field.

Ambient light is a weighted sum of one-light-at-a-time images with soft shadows. Directional lights, such as the sun,
have sharp shadows and GGX highlights.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..imaging.tensor_maps import blur_map, compute_dot, normalise_vectors, resize_map
from .brdf import MIN_VIEW_COSINE, compute_ambient_reflectance, evaluate_ggx
from .direction_table import directions_to_table_uvs, get_table_directions, sample_table
from .height_field import HeightField
from .light_sources import LightSources, get_basis_directions
from .material import Corneas, Material

_BASIS_SHARPNESS = 60  # of the spherical Gaussian that distributes an ambient source over the basis directions
_SPECULAR_LOBE_SHARPNESS = 9.0  # of the spherical Gaussian that prefilters ambient light for rough skin
_SUBSURFACE_FRACTIONS = 0.6, 0.3, 0.2  # of red, green and blue light, which diffuse under the skin
_SUBSURFACE_SIGMA_METRES = 0.003
_RIM_STRENGTH = 1.0  # of the back light that fuzz scatters forwards
_RIM_WRAP = 0.75  # added to the cosine, so that the rim extends past the terminator
_AMBIENT_RIM_FRACTION = 0.3  # ambient light gives a weaker rim, as the background is then brighter than the rim
_CATCHLIGHT_REFLECTANCE = 0.1  # above the cornea's, since a real catchlight is smaller than a texel and clips
_AMBIENT_SOURCE_RADIUS_RADIANS = 0.2
_EPSILON = 1e-12


@dataclass(frozen=True)
class _DirectLight:
    """One directional light on a height field."""

    direction: Tensor  # [3, 1, 1]
    irradiance: Tensor  # [3, 1, 1]
    angular_radius: float  # radians
    n_dot_l: Tensor  # [1, height, width], not negative
    visibility: Tensor  # [1, height, width]


@dataclass(frozen=True)
class IncidentLight:
    """The view-independent part of the shading of a height field."""

    sources: LightSources
    diffuse: Tensor  # [3, height, width]: the factor on albedo, 1 when unoccluded under uniform light of radiance 1
    ambient_visibility: Tensor  # [3, height, width]
    specular_table: Tensor  # the prefiltered ambient light, as a direction table
    direct_lights: list[_DirectLight]


def compute_incident_light(height_field: HeightField, material: Material, sources: LightSources) -> IncidentLight:
    """Compute shadows and diffuse shading, with rim light, subsurface scattering and one bounce."""
    points, normal_uvs = height_field.points, height_field.normal_table_uvs
    table_cosines = get_table_directions(points.device) @ sources.ambient_directions.T
    ambient_visibility = _compute_ambient_visibility(height_field, sources)
    diffuse_table = sources.ambient_power @ table_cosines.clamp(min=0).T / math.pi
    diffuse = sample_table(diffuse_table, normal_uvs).mul_(ambient_visibility)

    # Fuzz at the silhouette scatters light that comes from behind the person, on the side that it faces.
    rim_weight = material.fuzz * (_RIM_STRENGTH / math.pi)
    back_power = sources.ambient_power * (-_AMBIENT_RIM_FRACTION * sources.ambient_directions[:, 2]).clamp(min=0)
    rim_table = back_power @ (table_cosines + _RIM_WRAP).clamp(min=0).T
    diffuse.addcmul_(rim_weight, sample_table(rim_table, normal_uvs))

    direct_lights = []
    for light in sources.directional_lights:
        direction = points.new_tensor(light.direction)[:, None, None]
        irradiance = points.new_tensor(light.irradiance)[:, None, None]
        n_dot_l = compute_dot(height_field.normals, direction)
        if light.direction[2] < 0:
            rim = (n_dot_l + _RIM_WRAP).clamp_(min=0).mul_(rim_weight)
            diffuse.addcmul_(rim, irradiance, value=-light.direction[2])
        visibility = height_field.compute_visibility(light)
        diffuse.addcmul_(visibility * n_dot_l.clamp_(min=0), irradiance, value=1 / math.pi)
        direct_lights.append(_DirectLight(direction, irradiance, light.angular_radius, n_dot_l, visibility))

    subsurface_weight = material.subsurface_weight * diffuse.new_tensor(_SUBSURFACE_FRACTIONS)[:, None, None]
    diffuse.lerp_(blur_map(diffuse, _SUBSURFACE_SIGMA_METRES / height_field.texel_size), subsurface_weight)
    diffuse += height_field.compute_bounce_light(diffuse * material.albedo)

    lobes = (table_cosines - 1).mul_(_SPECULAR_LOBE_SHARPNESS).exp_() * (_SPECULAR_LOBE_SHARPNESS / math.tau)
    return IncidentLight(sources, diffuse, ambient_visibility, sources.ambient_power @ lobes.T, direct_lights)


def compute_specular(
    height_field: HeightField, material: Material, incident_light: IncidentLight, view_directions: Tensor
) -> Tensor:
    """Return specular radiance [3, height, width] along unit `view_directions` [3, height, width]."""
    normals = height_field.normals
    n_dot_v = compute_dot(normals, view_directions).clamp_(MIN_VIEW_COSINE, 1)
    reflected_directions = normalise_vectors((normals * (2 * n_dot_v)).sub_(view_directions))
    specular = sample_table(incident_light.specular_table, directions_to_table_uvs(reflected_directions))
    specular.mul_(incident_light.ambient_visibility).mul_(compute_ambient_reflectance(n_dot_v))
    for light in incident_light.direct_lights:
        half_vectors = normalise_vectors(view_directions + light.direction)
        n_dot_h, l_dot_h = compute_dot(normals, half_vectors), compute_dot(half_vectors, light.direction)
        brdf = evaluate_ggx(n_dot_h, l_dot_h, light.n_dot_l, n_dot_v, material.roughness)
        specular.addcmul_(brdf.mul_(light.visibility).mul_(light.n_dot_l), light.irradiance)
    specular.mul_(material.specular_strength)

    if corneas := material.corneas:
        catchlights = _compute_catchlights(corneas, incident_light, view_directions)
        texels = specular.view(3, -1)
        texels[:, corneas.texel_indices] = texels[:, corneas.texel_indices].lerp(catchlights, corneas.coverage)
    return specular


def apply_lighting(lighting: Tensor, albedo: Tensor) -> Tensor:
    """Return radiance [3, ...] from `albedo` [3, ...] and `lighting` [6, ...]: the factor on it, then the specular."""
    return torch.addcmul(lighting[3:], lighting[:3], albedo)


def _compute_ambient_visibility(height_field: HeightField, sources: LightSources) -> Tensor:
    """Return the ratio [3, height, width] of shadowed to unshadowed ambient irradiance."""
    basis_directions = get_basis_directions(height_field.points.device)
    source_to_basis = torch.softmax(_BASIS_SHARPNESS * sources.ambient_directions @ basis_directions.T, 1)
    basis_weights = sources.ambient_power @ source_to_basis
    shadowed = torch.tensordot(basis_weights, height_field.transport, 1)
    unshadowed = torch.tensordot(basis_weights, height_field.unshadowed_transport, 1)
    return resize_map(shadowed / (unshadowed + _EPSILON), height_field.points.shape[1:])


def _compute_catchlights(corneas: Corneas, incident_light: IncidentLight, view_directions: Tensor) -> Tensor:
    """Return the radiance [3, cornea_texel_count] that the corneas reflect."""
    cornea_view = view_directions.flatten(1)[:, corneas.texel_indices]
    reflected_directions = 2 * compute_dot(corneas.normals, cornea_view) * corneas.normals - cornea_view

    def reflect_sources(directions: Tensor, power: Tensor, angular_radius: float) -> Tensor:
        """Reflect sources [count, 3] as spherical Gaussians, less their mean, so that uniform light adds little."""
        sharpness = 1 / (corneas.blur_radians**2 + angular_radius**2 / 2)
        radiance = power @ ((directions @ reflected_directions - 1) * sharpness).exp() * (sharpness / math.tau)
        return _CATCHLIGHT_REFLECTANCE * (radiance - power.sum(1, keepdim=True) / (4 * math.pi)).clamp(min=0)

    sources = incident_light.sources
    catchlights = reflect_sources(sources.ambient_directions, sources.ambient_power, _AMBIENT_SOURCE_RADIUS_RADIANS)
    for light in incident_light.direct_lights:
        reflection = reflect_sources(light.direction.view(1, 3), light.irradiance.view(3, 1), light.angular_radius)
        catchlights.addcmul_(reflection, light.visibility.view(-1)[corneas.texel_indices])
    return catchlights
