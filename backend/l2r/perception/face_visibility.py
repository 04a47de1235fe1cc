"""What a photo shows of a face, and from where the colour of the skin can be sampled instead of its cheeks."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from l2r_models.interpolation import smoothstep

from ..core.types import Array
from ..imaging.colour import compute_chroma, compute_luminance
from ..imaging.filters import blur_gaussian, compute_signed_distance, resize_image
from .detection.landmarks import CHEEKS_AND_NOSE, OUTLINE, Face, draw_polygon_mask

_BETWEEN_BROWS = [193, 55, 107, 108, 151, 337, 336, 285, 417, 168]
# The side of each cheek, from the cheekbone to the jaw.
_CHEEK_SIDES = [116, 118, 101, 205, 207, 192, 132, 93], [345, 347, 330, 425, 427, 416, 361, 323]
_MIN_CHEEK_FRONTALITY = -0.4  # further from the camera, the head hides both cheeks
_MIN_SAMPLE_SQUARE_METRES = 2e-4

# Every complexion has a hue in this range, and at least this saturation, in log chroma under a nearly white light.
_SKIN_HUE_DEGREES, _MIN_SKIN_SATURATION = (-75, 15), 0.2
_OCCLUDER_CHROMA_DISTANCE = 0.35  # between the cheeks and the forehead
_OCCLUDER_FEATHER_METRES = 0.005

# The dominant colour, in log chroma and weighted log luminance.
_LOG_LUMINANCE_WEIGHT, _LUMINANCE_OFFSET = 0.25, 0.01
_COLOUR_BANDWIDTH = 0.2
_MAX_COLOUR_SAMPLE_COUNT = 400
_COLOUR_SIGMA_METRES = 0.004
_REFERENCE_INSET_METRES = 0.002, 0.01
_WEIGHT_FLOOR = 1e-4


@dataclass(frozen=True)
class FaceVisibility:
    """Masks [height, width] in 0..1, for a face that is hidden in part or turned away."""

    sample_mask: Array  # the texels whose colour is the reference for exposure and shading
    is_skin: bool  # whether those are skin; otherwise they have the person's dominant colour, such as a coat's
    occlusion: Array  # 1 where the landmarks do not describe what the photo shows

    def resize_masks(self, shape: tuple[int, ...]) -> "FaceVisibility":
        """Return the masks on other texels that span the same window."""
        sample_mask, occlusion = resize_image(self.sample_mask, shape), resize_image(self.occlusion, shape)
        return replace(self, sample_mask=sample_mask, occlusion=occlusion)


def find_face_occluder(rgb: Array, alpha: Array, face: Face, texel_size: float) -> FaceVisibility | None:
    """Return the visibility of a `face` whose nose and cheeks are behind an object such as a mask, and otherwise None.

    `rgb` [height, width, 3] is linear, and `texel_size` is in metres.
    """
    cheek_mask, brow_mask = (face.draw_mask(area, alpha.shape) * alpha for area in (CHEEKS_AND_NOSE, _BETWEEN_BROWS))
    cheek_chroma, brow_chroma = (_measure_chroma(rgb, mask, texel_size) for mask in (cheek_mask, brow_mask))
    if cheek_chroma is None or brow_chroma is None or _is_skin_chroma(cheek_chroma) or not _is_skin_chroma(brow_chroma):
        return None
    if np.linalg.norm(cheek_chroma - brow_chroma) < _OCCLUDER_CHROMA_DISTANCE:
        return None

    chroma = compute_chroma(blur_gaussian(rgb, _COLOUR_SIGMA_METRES / texel_size))
    is_foreign = np.linalg.norm(chroma - brow_chroma, axis=-1) > np.linalg.norm(chroma - cheek_chroma, axis=-1)
    _, labels = cv2.connectedComponents((is_foreign * face.draw_mask(OUTLINE, alpha.shape)).astype(np.uint8))
    cheek_counts = np.bincount(labels[cheek_mask > 0.5], minlength=2)
    occluder_inset = compute_signed_distance(labels == 1 + cheek_counts[1:].argmax()) * texel_size
    occlusion = smoothstep(-_OCCLUDER_FEATHER_METRES, 0, occluder_inset)
    return FaceVisibility(brow_mask, True, occlusion.astype(np.float32))


def find_faceless_reference(rgb: Array, alpha: Array, head: Face, texel_size: float) -> FaceVisibility:
    """Sample the cheek of the `head` that a body implies if it has the hue of skin, or else the dominant colour."""
    occlusion = np.ones(alpha.shape, np.float32)
    if head.frontality > _MIN_CHEEK_FRONTALITY:
        cheek = min(_CHEEK_SIDES, key=lambda indices: head.landmarks[indices, 2].mean())
        cheek_mask = draw_polygon_mask(head.landmarks[cheek, :2], alpha.shape) * alpha
        chroma = _measure_chroma(rgb, cheek_mask, texel_size)
        if chroma is not None and _is_skin_chroma(chroma):
            return FaceVisibility(cheek_mask, True, occlusion)
    return FaceVisibility(_find_dominant_colour(rgb, alpha, texel_size), False, occlusion)


def _measure_chroma(rgb: Array, mask: Array, texel_size: float) -> Array | None:
    """Return the median log chroma [2] under `mask`, or None if that is too small."""
    colours = rgb[mask > 0.5]
    if len(colours) * texel_size**2 < _MIN_SAMPLE_SQUARE_METRES:
        return None
    return np.asarray(np.median(compute_chroma(colours), axis=0))


def _is_skin_chroma(chroma: Array) -> bool:
    min_hue, max_hue = _SKIN_HUE_DEGREES
    hue_degrees = np.degrees(np.arctan2(chroma[1], chroma[0]))
    return bool(min_hue < hue_degrees < max_hue and np.hypot(*chroma) > _MIN_SKIN_SATURATION)


def _find_dominant_colour(rgb: Array, alpha: Array, texel_size: float) -> Array:
    """Return the similarity to the mode of the colours, of which the brighter ones, being less noisy, count more."""
    smooth_rgb = blur_gaussian(rgb, _COLOUR_SIGMA_METRES / texel_size)
    luminance = compute_luminance(smooth_rgb) + _LUMINANCE_OFFSET
    features = np.dstack([compute_chroma(smooth_rgb), _LOG_LUMINANCE_WEIGHT * np.log(luminance)])
    inset = compute_signed_distance(alpha > 0.5) * texel_size
    interior = alpha * (smoothstep(*_REFERENCE_INSET_METRES, inset) + _WEIGHT_FLOOR)

    def compute_similarity(first: Array, second: Array) -> Array:
        return np.asarray(np.exp(-0.5 * ((first - second) ** 2).sum(-1) / _COLOUR_BANDWIDTH**2))

    indices = np.flatnonzero(interior >= interior.max() / 2)
    indices = indices[:: len(indices) // _MAX_COLOUR_SAMPLE_COUNT + 1]
    samples = features.reshape(-1, 3)[indices]
    density = compute_similarity(samples[:, None], samples) @ luminance.ravel()[indices]
    return np.asarray(interior * compute_similarity(features, samples[density.argmax()]), np.float32)
