"""The custom properties that record which inputs a relit image was rendered from, and at what resolution."""

from typing import Any

_DIGESTS_KEY = "l2r_stamps"
_PIXELS_PER_METRE_KEY = "l2r_density"
_ANY_FRAME_KEY = "any"  # the key of a still's digest; a sequence's keys are frame numbers
_MIN_RESOLUTION_FRACTION = 0.99


def record_provenance(image: Any, digests_by_frame: dict[int, str], pixels_per_metre: float, is_sequence: bool) -> None:
    """Store the request digests and the resolution on `image`. A still's digest applies to every frame."""
    image[_DIGESTS_KEY] = {
        str(frame) if is_sequence else _ANY_FRAME_KEY: digest for frame, digest in digests_by_frame.items()
    }
    image[_PIXELS_PER_METRE_KEY] = float(pixels_per_metre)


def has_provenance(image: Any) -> bool:
    """Return whether `image`, which may be None, records its inputs."""
    return image is not None and _DIGESTS_KEY in image


def has_frame(image: Any, frame: int) -> bool:
    """Return whether `image` is a baked sequence whose range includes `frame`."""
    return has_provenance(image) and str(frame) in image[_DIGESTS_KEY]


def get_displayed_frame(image: Any, frame: int) -> int:
    """Return the frame that a baked sequence shows at `frame`: outside its range, the nearest one."""
    if has_frame(image, frame):
        return frame
    baked_frames = [int(key) for key in image[_DIGESTS_KEY]]
    return min(max(frame, min(baked_frames)), max(baked_frames))


def is_image_current(image: Any, frame: int, digest: str, pixels_per_metre: float) -> bool:
    """Return whether a stored or preview image shows the request `digest` at `frame`, at a sufficient resolution."""
    if not has_provenance(image) or image[_PIXELS_PER_METRE_KEY] < _MIN_RESOLUTION_FRACTION * pixels_per_metre:
        return False
    key = str(get_displayed_frame(image, frame)) if image.source == "SEQUENCE" else _ANY_FRAME_KEY
    return bool(image[_DIGESTS_KEY].get(key) == digest)
