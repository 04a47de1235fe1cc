"""The analytic estimate of a person's shape and shading, which the delighting network corrects."""

from dataclasses import dataclass

import numpy as np
import torch

from l2r_models.delighter.channels import DEPTH_UNIT, MIRROR_OFFSET_UNIT, TEXEL_SIZE

from ...core.types import Array
from ...imaging.colour import compute_luminance
from ...imaging.filters import blur_gaussian, resize_image, scale_shape
from ...imaging.tensor_maps import array_to_map, map_to_array, normalise_vectors, resize_map
from ...perception.cutout import Cutout
from ...perception.detection.landmarks import Face
from ...perception.skin import SkinMasks, segment_skin
from ...rendering.height_field import HeightField
from ...rendering.light_sources import BASIS_DIRECTION_COUNT, get_basis_directions
from ...rendering.view import View
from ...scene.camera import Camera
from ..geometry.layout import CutoutLayout
from ..geometry.relief import build_relief
from ..geometry.symmetry import compute_mirror_offsets
from .light_fitting import compute_robust_weights, compute_specular_gain, solve_light_weights

BLACK_LEVEL = 0.015  # as a fraction of the skin's luminance; it is added before taking a logarithm

_MAX_SAMPLE_COUNT = 2500
_MIN_SAMPLE_CONFIDENCE = 0.01  # as a fraction of the greatest
_PRIOR_RADIANCE, _PRIOR_STRENGTH = 0.6, 0.004  # the fitted light is regularised towards this uniform light

# The shading is relative to its mean over the skin.
_SHADING_SIGMA_TEXELS = 0.7
_SHADING_FLOOR = 0.08  # added, which limits how far shadows are brightened
_SHADING_CHROMA_OFFSET, _SHADING_CHROMA_EXPONENT = 0.05, 0.6  # desaturate the shading

# The encoding of the network's input channels.
_MIN_INPUT_ALPHA = 0.02
_MAX_POSITION_METRES, _MAX_ENCODED_POSITION = 0.3, 1.5
_LUMINANCE_LIMITS, _REFERENCE_LUMINANCE = (0.02, 0.8), 0.2

_COLOUR_EPSILON, _MEAN_EPSILON, _LUMINANCE_EPSILON = 1e-5, 1e-9, 1e-4


@dataclass(frozen=True)
class DelighterInput:
    """The input of the delighting network, and the intermediate results that it was built from."""

    channels: Array  # [height, width, 18], in the order of `l2r_models.delighter.channels`
    skin: SkinMasks
    skin_luminance: float
    light_weights: Array  # [3, BASIS_DIRECTION_COUNT], of the photo's light


class InitialEstimate(CutoutLayout):
    """The relief of a cutout. Attributes that start with `network_` are on the network's coarser texels."""

    def __init__(self, cutout: Cutout, device: torch.device) -> None:
        super().__init__(cutout)
        grid, self.distance = self.grid, cutout.head.distance
        self.relief = relief = build_relief(self, cutout.head)

        self.network_shape = shape = scale_shape(grid.shape, grid.texel_size / TEXEL_SIZE)
        self.network_face = Face(self.face.landmarks * np.divide(shape, grid.shape)[[1, 0, 1]])
        self.network_alpha = resize_image(self.alpha * grid.compute_photo_mask(), shape)  # 0 on the padding

        points = grid.unproject_depth(relief.front, self.distance)
        self._front = HeightField.from_arrays(points, relief.front_normals, relief.inset, grid, shape, device)
        photo_view = View.from_camera(Camera(distance=self.distance), device)
        self._view_directions = normalise_vectors(photo_view.compute_view_vectors(self._front.points))
        mirror_offsets = map_to_array(compute_mirror_offsets(self._front.points, cutout.head))
        self._mirror_offsets = blur_gaussian(mirror_offsets, 1) / MIRROR_OFFSET_UNIT * cutout.has_face

    def build_network_input(self, rgb: Array, light_weights: Array | None = None) -> DelighterInput:
        """Encode linear `rgb` [*network_shape, 3]. `light_weights` is fitted unless other frames have given it."""
        skin = segment_skin(rgb, self.network_alpha, self.network_face, TEXEL_SIZE, self.visibility)
        skin_colour = skin.compute_mean(rgb) + _COLOUR_EPSILON
        skin_luminance = float(compute_luminance(skin_colour))
        if light_weights is None:
            light_weights = self._fit_light_weights(rgb / skin_colour, skin_luminance, skin.facial_skin)
        shading = self._compute_shading(rgb, skin, light_weights)

        x, y, z = self._front.points.cpu().numpy()
        log_photo = np.log(rgb / skin_luminance + BLACK_LEVEL)
        surface_channels = np.dstack([log_photo, np.log(shading), map_to_array(self._front.normals), z / DEPTH_UNIT])
        position_unit = _MAX_POSITION_METRES / _MAX_ENCODED_POSITION
        exposure = np.log(np.clip(skin_luminance, *_LUMINANCE_LIMITS) / _REFERENCE_LUMINANCE) / 2
        channel_groups = (
            surface_channels * (self.network_alpha[..., None] > _MIN_INPUT_ALPHA),
            self.network_alpha,
            skin.face,
            skin.features,
            x.clip(-_MAX_POSITION_METRES, _MAX_POSITION_METRES) / position_unit,
            y.clip(-_MAX_POSITION_METRES, _MAX_POSITION_METRES) / position_unit,
            np.full(self.network_shape, exposure),
            self._mirror_offsets,
        )
        channels = np.dstack([group.astype(np.float32, copy=False) for group in channel_groups])
        return DelighterInput(channels, skin, skin_luminance, light_weights)

    def _compute_shading(self, rgb: Array, skin: SkinMasks, light_weights: Array) -> Array:
        """Return the shading [*network_shape, 3] under `light_weights`, with a mean of about 1 on the skin."""
        front = self._front
        direct_light = torch.tensordot(front.points.new_tensor(light_weights), front.transport, 1)
        shading = blur_gaussian(map_to_array(resize_map(direct_light, self.network_shape)), _SHADING_SIGMA_TEXELS)
        shading += map_to_array(front.compute_bounce_light(array_to_map(rgb, front.points.device)))
        shading /= skin.compute_mean(shading) + _MEAN_EPSILON
        luminance = compute_luminance(shading)[..., None] + _LUMINANCE_EPSILON
        chroma = ((shading + _SHADING_CHROMA_OFFSET) / (luminance + _SHADING_CHROMA_OFFSET)) ** _SHADING_CHROMA_EXPONENT
        return np.asarray((luminance * chroma + _SHADING_FLOOR) / (1 + _SHADING_FLOOR))

    def _fit_light_weights(self, relative_rgb: Array, skin_luminance: float, skin_mask: Array) -> Array:
        """Return the weights [3, BASIS_DIRECTION_COUNT] of the basis lights that best explain `relative_rgb`."""
        front, device = self._front, self._front.points.device
        confidence = resize_image(skin_mask, front.coarse_shape).ravel()
        indices = np.flatnonzero(confidence > _MIN_SAMPLE_CONFIDENCE * confidence.max())
        indices = indices[:: len(indices) // _MAX_SAMPLE_COUNT + 1]
        device_indices = torch.from_numpy(indices).to(device)

        normals, view_vectors = (
            resize_map(vectors, front.coarse_shape).flatten(1)[:, device_indices]
            for vectors in (front.normals, self._view_directions)
        )
        specular_gain = compute_specular_gain(get_basis_directions(device), normals, view_vectors, skin_luminance)
        transport = front.transport.flatten(1)[:, device_indices] * specular_gain
        # A basis light covers 4 pi / count steradians, and the diffuse BRDF is 1 / pi.
        design_matrix = transport.T.cpu().double().numpy() * 4 / BASIS_DIRECTION_COUNT
        observed = resize_image(relative_rgb, front.coarse_shape).reshape(-1, 3)[indices].astype(np.float64)
        prior = np.full(BASIS_DIRECTION_COUNT, _PRIOR_RADIANCE)
        ridge = np.full(BASIS_DIRECTION_COUNT, _PRIOR_STRENGTH / BASIS_DIRECTION_COUNT)
        weights = compute_robust_weights(design_matrix, compute_luminance(observed), confidence[indices], prior, ridge)
        radiance = np.stack(
            [solve_light_weights(design_matrix, values, weights, prior, ridge)[0] for values in observed.T]
        )
        return np.asarray(radiance * 4 / BASIS_DIRECTION_COUNT)
