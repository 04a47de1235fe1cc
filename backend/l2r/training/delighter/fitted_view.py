"""A stage view with the mesh engine's initial estimate, and its ground truth resampled to the delighter's texels."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from l2r_models.delighter.channels import TEXEL_SIZE

from ...core.errors import InputError
from ...core.types import Array
from ...imaging.colour import linear_to_srgb_bytes, srgb_to_linear
from ...imaging.filters import blur_gaussian, compute_local_mean, inpaint_push_pull, resize_image
from ...imaging.tensor_maps import array_to_map, compute_dot, map_to_array, normalise_vectors, resize_map
from ...io.photo import Photo
from ...perception.cutout import Cutout
from ...perception.skin import SkinMasks, segment_skin
from ...reconstruction.appearance.initial_estimate import InitialEstimate
from ...rendering.brdf import evaluate_ggx
from ...rendering.shadows import EMPTY_DEPTH, compute_shadow_map
from ...scene.environment import DirectionalLight
from ...stage.dataset import View
from ...stage.relighting import relight
from ..cutouts import extract_training_cutout
from ..olat_layers import separate_shading_and_specular

_CPU = torch.device("cpu")

# Thresholds on masks in 0..1.
_MIN_OPAQUE_MATTE, _MIN_PERSON_ALPHA, _MIN_FACE_MASK, _MIN_VALID_COVERAGE = 0.9, 0.02, 0.8, 0.95

# The photo to which the engine is fitted: a soft key light near the camera, a uniform sky and a grey background.
_KEY_SHARPNESS, _KEY_DIRECTION_STD, _KEY_IRRADIANCE, _SKY_RADIANCE = 6, 0.7, 2, 0.3
_HIGHLIGHT_QUANTILE, _HIGHLIGHT_LEVEL, _BACKGROUND_GREY = 0.98, 0.8, 0.3

_CAVITY_SIGMA_METRES, _CAVITY_LIMITS, _CAVITY_EXPONENT, _CAVITY_EPSILON = 0.012, (0.3, 1.05), 0.7, 1e-3

# Wrapped Lambert shading, by which a change of normals scales the OLAT shading.
_WRAP_OFFSET, _MIN_WRAPPED_COSINE = 0.55, 0.1

_SHADOW_SUPERSAMPLING = 2
_MIN_VIEW_COSINE = 0.05
# Bounce light is the blurred direct light, times a gain that rises in cavities and on surfaces that face down.
_BOUNCE_SIGMA_METRES = 0.02
_BOUNCE_BASE_GAIN, _BOUNCE_CAVITY_GAIN, _BOUNCE_DOWNWARD_GAIN = 0.04, 0.7, 0.35


@dataclass(frozen=True)
class FittedView:
    """Maps are [height, width, ...] on the delighter's texels; normals and depths are in camera space."""

    estimate: InitialEstimate
    light_directions: Array  # [light_count, 3] in stage space
    camera_axes: Array  # [3, 3]
    person_mask: Array  # bool
    olat: Tensor  # [light_count, 4, texels in person_mask]: RGB shading and specular
    albedo: Array
    cavity: Array  # occlusion that the engine's smooth surface cannot produce, and that therefore stays in the albedo
    skin: SkinMasks
    normals: Array
    depth: Array  # metres towards the camera
    depth_residual: Array  # the ground truth minus the engine's depth
    valid_mask: Array  # bool: where normals and depth are reliable

    def shade_olat(self, weights: Array, normals: Array) -> tuple[Array, Array]:
        """Return RGB shading and specular for `weights` [light_count, 3], following `normals` to first order."""
        products = torch.from_numpy(weights).T.to(self.olat.dtype) @ self.olat.flatten(1)
        sums = products.float().view(3, 4, -1).numpy()
        layers = np.zeros((*self.person_mask.shape, 6), np.float32)
        layers[self.person_mask] = np.vstack([sums[[0, 1, 2], [0, 1, 2]], sums[:, 3]]).T
        mean_direction = (weights.sum(1) @ self.light_directions @ self.camera_axes / weights.sum()).astype(np.float32)
        new_cosine, original_cosine = (
            (_WRAP_OFFSET + normal_map @ mean_direction).clip(_MIN_WRAPPED_COSINE)
            for normal_map in (normals, self.normals)
        )
        layers *= (new_cosine / original_cosine)[..., None]
        return layers[..., :3], layers[..., 3:]

    def shade_directional(
        self, light: DirectionalLight, normals: Array, albedo: Array, roughness: float
    ) -> tuple[Array, Array]:
        """Return RGB shading and specular for a frontal `light` in camera space, sharper and cleaner than the OLAT."""
        visibility = self._compute_visibility(light)
        normal_map, direction = array_to_map(normals, _CPU), visibility.new_tensor(light.direction)[:, None, None]
        light_cosine, view_cosine = compute_dot(normal_map, direction).clamp_(min=0), normal_map[2:]
        half_vector = normalise_vectors(direction + visibility.new_tensor([[[0]], [[0]], [[1]]]))
        incident = visibility * light_cosine
        specular = evaluate_ggx(
            compute_dot(normal_map, half_vector),
            compute_dot(half_vector, direction),
            light_cosine,
            view_cosine.clamp(_MIN_VIEW_COSINE),
            visibility.new_tensor(roughness),
        )
        direct = map_to_array(incident) * (self.person_mask[..., None] / np.float32(np.pi))
        bounce_gain = (
            _BOUNCE_BASE_GAIN
            + _BOUNCE_CAVITY_GAIN * (1 - self.cavity).clip(0)
            + _BOUNCE_DOWNWARD_GAIN * (-normals[..., 1:2]).clip(0)
        )
        bounce = blur_gaussian(direct * albedo, _BOUNCE_SIGMA_METRES / TEXEL_SIZE) * bounce_gain
        irradiance = light.irradiance.astype(np.float32)
        return (direct + bounce) * irradiance, map_to_array(specular * incident) * irradiance

    def _compute_visibility(self, light: DirectionalLight) -> Tensor:
        """Return the visibility [1, height, width] of `light` in 0..1, from a supersampled shadow map."""
        fine_shape = [_SHADOW_SUPERSAMPLING * length for length in self.person_mask.shape]
        depth, coverage = (
            resize_map(array_to_map(layer, _CPU), fine_shape) for layer in (self.depth, self.person_mask)
        )
        occluder_depth, texel_size = depth.where(coverage > 0.5, EMPTY_DEPTH), TEXEL_SIZE / _SHADOW_SUPERSAMPLING
        visibility = compute_shadow_map(
            depth, occluder_depth, texel_size, light.direction.tolist(), light.angular_radius
        )
        return resize_map(visibility, self.person_mask.shape)


def fit_view(view: View, light_directions: Array, rng: np.random.Generator) -> FittedView | None:
    """Fit the engine to `view` under a random light. Return None if the view has no ground truth or no face."""
    if view.albedo is None or view.normals is None or view.depth is None:
        return None
    window, distance = view.camera.window, view.camera.distance
    assert window and distance
    is_opaque = view.matte > _MIN_OPAQUE_MATTE
    photo = Photo(_render_photo(view, light_directions, is_opaque, rng))
    try:
        cutout = extract_training_cutout(photo, view.matte)
    except InputError:
        return None
    estimate = InitialEstimate(cutout, _CPU)
    shape, alpha = estimate.network_shape, estimate.network_alpha

    albedo, normals, depth, coverage, matte = (
        _resample_to_texels(layer, cutout, estimate)
        for layer in (
            view.albedo,
            view.normals,
            inpaint_push_pull(distance - view.depth, is_opaque),
            is_opaque,
            view.matte,
        )
    )
    depth *= len(view.matte) / window.width / cutout.head.pixels_per_metre
    depth_residual = depth - resize_image(estimate.relief.front, shape)
    is_face = resize_image(estimate.relief.face_mask, shape) > _MIN_FACE_MASK

    person_mask, divisor = alpha > _MIN_PERSON_ALPHA, matte.clip(_MIN_PERSON_ALPHA)[..., None]
    radiance = np.stack([(_resample_to_texels(image, cutout, estimate) / divisor)[person_mask] for image in view.olat])
    layers = separate_shading_and_specular(
        radiance.transpose(0, 2, 1), albedo[person_mask], normals[person_mask], light_directions @ view.camera.axes
    )
    return FittedView(
        estimate=estimate,
        light_directions=light_directions,
        camera_axes=view.camera.axes,
        person_mask=person_mask,
        olat=torch.from_numpy(layers).bfloat16().contiguous(),
        albedo=albedo,
        cavity=_compute_cavity(layers, person_mask, coverage),
        skin=segment_skin(albedo, alpha, estimate.network_face, TEXEL_SIZE),
        normals=normals,
        depth=depth,
        depth_residual=depth_residual - np.median(depth_residual[is_face]),
        valid_mask=(coverage > _MIN_VALID_COVERAGE) * (alpha > 0.5),
    )


def _render_photo(view: View, light_directions: Array, is_opaque: Array, rng: np.random.Generator) -> Array:
    """Return `view` over a grey background as linear RGB, exposed for the highlights and quantised to 8 bits."""
    light_count = len(light_directions)
    sky = view.unpremultiply(relight(view.olat, np.full((light_count, 3), 4 * np.pi / light_count, np.float32)))
    key_direction = view.camera.axes[:, 2] + rng.normal(0, _KEY_DIRECTION_STD, 3)
    lobe = np.exp(_KEY_SHARPNESS * (light_directions @ key_direction))[:, None].repeat(3, 1)
    key = view.unpremultiply(relight(view.olat, (_KEY_IRRADIANCE * lobe / lobe.sum(0)).astype(np.float32)))
    radiance = _SKY_RADIANCE * sky + key
    exposed = radiance * _HIGHLIGHT_LEVEL / np.quantile(radiance[is_opaque], _HIGHLIGHT_QUANTILE)
    return srgb_to_linear(linear_to_srgb_bytes(_BACKGROUND_GREY + view.matte[..., None] * (exposed - _BACKGROUND_GREY)))


def _resample_to_texels(image: Array, cutout: Cutout, estimate: InitialEstimate) -> Array:
    """Resample `image` to the engine's grid and from there to the delighter's texels, in one affine warp."""
    grid, shape = estimate.grid, estimate.network_shape
    top_padding, _, left_padding, _ = grid.padding
    pixels_per_grid_texel = np.divide(cutout.box.shape, grid.cutout_shape)[::-1]
    grid_texels_per_texel = np.divide(grid.shape, shape)[::-1]
    offset = (grid_texels_per_texel / 2 - [left_padding, top_padding]) * pixels_per_grid_texel - 0.5
    matrix = np.column_stack([np.diag(pixels_per_grid_texel * grid_texels_per_texel), offset])
    cropped, flags = image[cutout.box.slices].astype(np.float32), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(cropped, matrix, shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)


def _compute_cavity(olat_layers: Array, person_mask: Array, coverage: Array) -> Array:
    """Return [height, width, 1]: the ambient occlusion relative to its local mean."""
    ambient = np.zeros(person_mask.shape, np.float32)
    ambient[person_mask] = olat_layers[:, :3].sum((0, 1))
    local_mean = compute_local_mean(ambient, coverage, _CAVITY_SIGMA_METRES / TEXEL_SIZE)
    ratio = (ambient + _CAVITY_EPSILON) / (local_mean + _CAVITY_EPSILON)
    return np.asarray(ratio.clip(*_CAVITY_LIMITS)[..., None] ** _CAVITY_EXPONENT)
