"""Conversion of EG3D's outputs to layers that can be composited. Maps are [channels, height, width]."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from l2r_models.interpolation import smoothstep
from l2r_models.lite2relight.cameras import generate_rays, get_camera_pose, project_points
from l2r_models.lite2relight.results import RenderedView

from ...imaging.tensor_maps import blur_map, normalise_vectors, resize_map, sample_map
from ...scene.camera import Window
from ...scene.window_resampling import resample_to_window

DIVISION_EPSILON = 1e-9
_WEIGHT_FLOOR = 1e-3  # keeps a normalised blur defined outside its mask

_FEATHER_FRACTION = 0.12  # of the crop's size

_RATIO_BLACK_OFFSET = 0.01  # linear; makes the lighting ratio tend to 1 in dark pixels
_RATIO_BLUR_DIVISOR = 200  # the blur's sigma is the crop's size divided by this

_HULL_MARGIN_FRACTION = 0.02  # of the crop's size, by which the person may extend past the photo's matte
_HULL_DILATION_EDGES = (0.02, 0.25)  # of the blurred matte
_HULL_RADIUS = 0.52  # world units from the head's centre, where the person ends and EG3D's background begins
_HULL_RADIUS_FEATHER = 0.05  # world units
_MATTE_CONTRAST_EDGES = (0.3, 0.8)

_EDGE_BLUR_DIVISOR = 170  # the blur's sigma is the crop's size divided by this
_INTERIOR_THRESHOLD = 0.8  # of the blurred matte; below it, a pixel's colour is replaced entirely

_TANGENT_SCALE = 1e3  # keeps the cross product of per-pixel differences well above the epsilon of normalisation


def network_to_linear(image: Tensor) -> Tensor:
    """Decode the networks' sRGB in -1..1 to linear RGB in 0..1 (IEC 61966-2-1)."""
    srgb = ((image + 1) / 2).clamp(0, 1)
    return torch.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


def compute_weighted_mean(values: Tensor, weight: Tensor) -> Tensor:
    """Return the per-channel mean [channels, 1, 1] of `values` under `weight` [1, height, width]."""
    return (values * weight).sum((1, 2), keepdim=True) / (weight.sum() + DIVISION_EPSILON)


def resample_crop(
    values: Tensor, crop_window: Window, target_window: Window, shape: tuple[int, ...]
) -> tuple[Tensor, Tensor]:
    """Resample a map of the crop over `target_window`; also return the crop's feathered weight [1, *shape]."""
    resampled, (u, v) = resample_to_window(values, crop_window, target_window, shape)
    column_weights = smoothstep(0, _FEATHER_FRACTION, torch.minimum(u, 1 - u))
    row_weights = smoothstep(0, _FEATHER_FRACTION, torch.minimum(v, 1 - v))
    return resampled, (row_weights[:, None] * column_weights)[None]


def compute_lighting_ratio(relit: Tensor, reconstructed: Tensor, matte: Tensor) -> Tensor:
    """Return the blurred ratio image [3, size, size] of two linear images, after matching their mean brightness.

    Errors of identity that the networks make in both images cancel in the ratio.
    """
    target_brightness = compute_weighted_mean(reconstructed, matte).mean()
    relit = relit * target_brightness / (compute_weighted_mean(relit, matte).mean() + DIVISION_EPSILON)
    numerator, denominator = (
        blur_map((image + _RATIO_BLACK_OFFSET) * (matte + _WEIGHT_FLOOR), matte.shape[1] / _RATIO_BLUR_DIVISOR)
        for image in (relit, reconstructed)
    )
    return numerator / denominator


@dataclass(frozen=True)
class VisualHull:
    """The volume that can contain the person: the frustum of the photo's dilated matte, near the head.

    EG3D models the background as an opaque surface, so its opacity is not a matte. The hull is fixed in 3D, and a
    ray's surface point is either inside or outside it, so the resulting matte is stable over an orbit.
    """

    source_camera: Tensor  # [25]
    dilated_matte: Tensor  # [1, size, size]

    @classmethod
    def from_matte(cls, camera: Tensor, matte: Tensor) -> "VisualHull":
        """Build the hull of `matte` [1, size, size] in 0..1, as seen by the source `camera` [25]."""
        dilated_matte = smoothstep(*_HULL_DILATION_EDGES, blur_map(matte, _HULL_MARGIN_FRACTION * matte.shape[1]))
        return cls(camera.to(matte.device), dilated_matte)

    def compute_matte(self, rendered: RenderedView, camera: Tensor) -> Tensor:
        """Return the matte [1, size, size] in 0..1 of a view that was rendered from `camera` [25]."""
        points = _unproject_depth(rendered.depth, camera)
        near_head = smoothstep(
            _HULL_RADIUS + _HULL_RADIUS_FEATHER, _HULL_RADIUS - _HULL_RADIUS_FEATHER, points.norm(dim=0)
        )
        source_uvs = 2 * project_points(self.source_camera, points.permute(1, 2, 0))[0] - 1
        coverage = sample_map(self.dilated_matte, source_uvs) * near_head * rendered.opacity
        return smoothstep(*_MATTE_CONTRAST_EDGES, resize_map(coverage, rendered.image.shape[1:]))


def extend_foreground(colour: Tensor, matte: Tensor) -> Tensor:
    """Extend the person's `colour` over the edge of `matte`, where EG3D blends it with the black background."""
    sigma = matte.shape[1] / _EDGE_BLUR_DIVISOR
    interior = smoothstep(_INTERIOR_THRESHOLD, 1, blur_map(matte, sigma))
    weight = interior + _WEIGHT_FLOOR
    return (blur_map(colour * weight, 2 * sigma) / blur_map(weight, 2 * sigma)).lerp(colour, interior)


def compute_geometry_pass(rendered: RenderedView, camera: Tensor, eyes: Tensor, metres_per_unit: float) -> Tensor:
    """Return [4, size, size]: unit normals (x right, y up, z towards the camera), and metres behind `eyes` [3]."""
    camera, points = camera.to(rendered.depth.device), _unproject_depth(rendered.depth, camera)
    view_axes = get_camera_pose(camera)[0] * camera.new_tensor([1, -1, -1])
    view_points = torch.einsum("xhw,xa->ahw", points - eyes.to(points)[:, None, None], view_axes)
    smoothed_points = functional.avg_pool2d(view_points, 3, 1, 1, count_include_pad=False)
    down_tangents, right_tangents = torch.gradient(smoothed_points, dim=(1, 2))
    normals = normalise_vectors(
        torch.linalg.cross(down_tangents * _TANGENT_SCALE, right_tangents * _TANGENT_SCALE, dim=0)
    )
    return resize_map(torch.cat([normals, -view_points[2:] * metres_per_unit]), rendered.image.shape[1:])


def _unproject_depth(depth: Tensor, camera: Tensor) -> Tensor:
    """Return the world-space points [3, size, size] at the distances `depth` along the rays of `camera`."""
    origin, directions = generate_rays(camera.to(depth.device), len(depth))
    return (origin + directions * depth.reshape(-1, 1)).T.reshape(3, *depth.shape)
