"""Measure the flicker of footage before and after relighting: `python tools/flicker.py CLIP HDRI [FRAMES]`.

Flicker is the mean absolute difference, in percent, between a pixel's luminance and the mean of the previous and next
frames after motion compensation by optical flow. It is measured on the person, for pixels and for patches of a fiftieth
of the frame.
"""

import argparse
from collections.abc import Sequence
from itertools import islice

import cv2
import numpy as np

import l2r
from l2r.core.types import Array
from l2r.imaging.colour import compute_luminance
from l2r.imaging.filters import blur_gaussian
from l2r.io.clips import open_clip
from l2r.io.photo import Photo
from l2r.perception.optical_flow import OpticalFlow, prepare_flow_image

_DEFAULT_FRAME_COUNT = 48
_BLACK_LEVEL = 0.05  # of the person's mean luminance; it attenuates differences between darker values
_EROSION_SIGMA = 2  # pixels
_MIN_ALPHA = 0.99
_PATCH_SIGMAS_PER_FRAME = 100  # along the long side
_COVERAGE_EPSILON = 1e-6


def measure_flicker(sources: Sequence[Photo], results: Sequence[Array]) -> Array:
    """Return percentages [source or result, pixels or patches]. `results` are linear RGBA [height, width, 4]."""
    flow_images = [prepare_flow_image(photo) for photo in sources]
    errors = []
    for index in range(1, len(sources) - 1):
        flows = {
            other: OpticalFlow.from_images(flow_images[other], flow_images[index]) for other in (index - 1, index + 1)
        }
        mattes = [results[index][..., 3], *(flow.warp_image(results[other])[..., 3] for other, flow in flows.items())]
        person_mask = blur_gaussian(np.min(mattes, axis=0), _EROSION_SIGMA) > _MIN_ALPHA
        for frames in ([photo.rgb for photo in sources], results):
            warped = [flow.warp_image(frames[other], cv2.INTER_CUBIC) for other, flow in flows.items()]
            errors.append(_compute_log_errors(np.mean(warped, axis=0).clip(0), frames[index], person_mask))
    return np.asarray(100 * np.reshape(errors, (-1, 2, 2)).mean(0))


def _compute_log_errors(expected: Array, actual: Array, mask: Array) -> list[float]:
    """Return the mean absolute log luminance ratio under `mask`, for pixels and for patches."""
    expected_luminance, actual_luminance = compute_luminance(expected[..., :3]), compute_luminance(actual[..., :3])
    black_level = _BLACK_LEVEL * actual_luminance[mask].mean()
    log_ratio = np.log((actual_luminance + black_level) / (expected_luminance + black_level)) * mask
    sigma = max(mask.shape) / _PATCH_SIGMAS_PER_FRAME
    patch_log_ratio = blur_gaussian(log_ratio, sigma) / (blur_gaussian(mask, sigma) + _COVERAGE_EPSILON)
    return [np.abs(log_ratio[mask]).mean(), np.abs(patch_log_ratio[mask]).mean()]


def main() -> None:
    """Print the flicker of the source, of the relit footage, and of its frames relit as separate photos."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip")
    parser.add_argument("hdri")
    parser.add_argument("frames", nargs="?", type=int, default=_DEFAULT_FRAME_COUNT)
    arguments = parser.parse_args()

    clip, light = open_clip(arguments.clip), l2r.Light.from_hdri(arguments.hdri)
    footage_results = [portrait.render(light).rgba for portrait in islice(l2r.lift_footage(clip), arguments.frames)]
    photos = [clip.read_frame(index) for index in range(len(footage_results))]
    separate_results = [l2r.lift(photo, "mesh").render(light).rgba for photo in photos]
    source_flicker, footage_flicker = measure_flicker(photos, footage_results)
    _, separate_flicker = measure_flicker(photos, separate_results)
    rows = {"source": source_flicker, "as footage": footage_flicker, "as separate photos": separate_flicker}
    for name, (pixel_flicker, patch_flicker) in rows.items():
        print(f"{name:20} pixels {pixel_flicker:.2f}%  patches {patch_flicker:.2f}%")


if __name__ == "__main__":
    main()
