"""Choosing the texel grid for a cutout, and transferring its matte and landmarks to that grid."""

import math

import numpy as np

from ...core.types import Array
from ...imaging.filters import compute_signed_distance
from ...perception.cutout import Cutout
from ...perception.detection.landmarks import LEFT_EYE, MOUTH, RIGHT_EYE, Face
from ...perception.face_visibility import find_face_occluder, find_faceless_reference
from ...rendering.texel_grid import TexelGrid

_MIN_TEXEL_SIZE_METRES = 0.0012
_MAX_TEXEL_COUNT = 200_000
_BASE_PADDING_METRES = 0.07
_PADDING_FRACTION = 0.22  # of the distance from the head's centre to the cropped edge

# Above and beside the photo, the silhouette moves inwards by slope * d + d ** 2 / length at a distance d.
_TAPER_SLOPE, _TAPER_LENGTH_METRES = 0.8, 0.1
_MIN_EXTENSION_METRES = 0.02
_MIN_CROWN_RADIUS_METRES = 0.06  # of a head that closes in the padding
# A generic head and shoulders: half-widths at two heights, and the height of the crown.
_TEMPLATE_HEIGHTS_METRES, _TEMPLATE_HALF_WIDTHS_METRES = (-0.3, -0.13), (0.45, 0.11)
_TEMPLATE_CROWN_METRES = 0.14


class CutoutLayout:
    """A cutout's `grid`, with its matte `alpha` [height, width] and its `face` in that grid's texels.

    `visibility` is None if the photo shows the whole face.
    """

    def __init__(self, cutout: Cutout) -> None:
        self.grid = _build_grid(cutout)
        self.alpha = _extend_matte(self.grid, cutout.alpha)
        top, _, left, _ = self.grid.padding
        cutout_face = cutout.box.transform_face(cutout.face, self.grid.cutout_shape)
        self.face = Face(cutout_face.landmarks + np.array([left, top, 0]))
        self.has_face = cutout.has_face
        rgb, photo_alpha = self.grid.resample_image(cutout.rgb).clip(0), self.alpha * self.grid.compute_photo_mask()
        find_visibility = find_face_occluder if cutout.has_face else find_faceless_reference
        self.visibility = find_visibility(rgb, photo_alpha, self.face, self.grid.texel_size)

    @property
    def occlusion(self) -> Array:
        """A mask on the grid that is 1 where the landmarks of `face` do not describe what the photo shows."""
        return self.visibility.occlusion if self.visibility else np.zeros(self.grid.shape, np.float32)


def draw_opening_mask(face: Face, shape: tuple[int, ...]) -> Array:
    """Return a mask of `shape` that is 1 between the eyelids and between the lips."""
    opening_mask: Array = np.max([face.draw_mask(contour, shape) for contour in (LEFT_EYE, RIGHT_EYE, MOUTH)], axis=0)
    return opening_mask


def _build_grid(cutout: Cutout) -> TexelGrid:
    """Return a grid over the cutout, with padding on every edge that crops the person."""
    window, alpha = cutout.head.box_to_window(*cutout.box), cutout.alpha
    edge_alphas = alpha[0], alpha[-1], alpha[:, 0], alpha[:, -1]
    edge_distances = window.top, -window.bottom, -window.left, window.right
    padding_metres = [
        (_BASE_PADDING_METRES + _PADDING_FRACTION * abs(distance)) * (edge_alpha.max() > 0.5)
        for edge_alpha, distance in zip(edge_alphas, edge_distances, strict=True)
    ]
    padded_height = window.height + padding_metres[0] + padding_metres[1]
    padded_width = window.width + padding_metres[2] + padding_metres[3]
    texel_size = max(_MIN_TEXEL_SIZE_METRES, math.sqrt(padded_height * padded_width / _MAX_TEXEL_COUNT))
    top, bottom, left, right = (round(length / texel_size) for length in padding_metres)
    cutout_shape = round(window.height / texel_size), round(window.width / texel_size)
    return TexelGrid(window, cutout_shape, (top, bottom, left, right))


def _extend_matte(grid: TexelGrid, cutout_alpha: Array) -> Array:
    """Resample the matte to `grid`. Below the photo it is extruded; above and beside it, a head or an arm closes."""
    alpha, texel_size = grid.resample_image(cutout_alpha), grid.texel_size
    (top, _, left, _), cutout_width = grid.padding, grid.cutout_shape[1]
    rows, columns = np.ogrid[: grid.shape[0], : grid.shape[1]]
    columns_outside = np.maximum(left - columns, columns + 1 - left - cutout_width).clip(0)
    texels_outside = np.hypot((top - rows).clip(0), columns_outside)
    is_near_photo = texels_outside * texel_size < _MIN_EXTENSION_METRES

    # A close-up gives no evidence of where the person ends, so the template bounds the extension.
    x, y = grid.compute_texel_centres()
    template_half_width = np.interp(y, _TEMPLATE_HEIGHTS_METRES, _TEMPLATE_HALF_WIDTHS_METRES)
    in_template = np.hypot(x / template_half_width, y.clip(0) / _TEMPLATE_CROWN_METRES) < 1
    taper_texels = _TAPER_SLOPE * texels_outside + texels_outside**2 * texel_size / _TAPER_LENGTH_METRES
    extension_mask = (compute_signed_distance(alpha > 0.5) > taper_texels) * (in_template | is_near_photo)
    tapered_mask = (texels_outside == 0) * (alpha > 0.5) | extension_mask

    # A morphological opening rounds the tip.
    eroded_mask = compute_signed_distance(tapered_mask) * texel_size > _MIN_CROWN_RADIUS_METRES
    opened_mask = compute_signed_distance(eroded_mask) * texel_size > -_MIN_CROWN_RADIUS_METRES
    return np.where(texels_outside > 0, alpha * tapered_mask * (opened_mask | is_near_photo), alpha)
