"""A reference portrait: the environment map that is estimated from it, and its clean plate."""

from dataclasses import replace
from functools import cached_property

import cv2
import numpy as np
import torch

from l2r_models.interpolation import smoothstep

from ..core.devices import resolve_device
from ..core.errors import InputError, NoFaceError
from ..core.types import Array
from ..imaging.filters import blur_gaussian, resize_image
from ..io.photo import ImageSource, Photo, read_mask, read_photo
from ..perception.cutout import Cutout, extract_cutout
from ..perception.selection import Selection
from ..reconstruction.appearance.colour_cast import (
    estimate_reference_cast,
    measure_illuminant_cues,
    rgb_to_tint,
    tint_to_rgb,
)
from ..scene.environment import Environment
from ..scene.equirectangular import compute_map_directions
from ..scene.frame import Frame
from ..scene.light import Light
from .clean_plate import CleanPlate
from .inverse_lighting import fit_environment_map
from .ot3.encoding import encode_reference
from .ot3.lobes import compute_face_irradiance, project_light
from .ot3.weights import load_default_network

_MAX_ESTIMATION_SIZE = 1024  # pixels
_MAX_PLATE_SIZE = 4096  # pixels
# The network's code and the fitted map have different errors, so the ot3 engine interpolates between them.
_NETWORK_CODE_WEIGHT = 0.4
_IRRADIANCE_EPSILON = 1e-9

# The projection of the background onto the map. The cosines are to the camera's viewing direction, +Y.
_BACKGROUND_EXTENT = 1.2  # the assumed length of the photo's long side at a distance of 1
_BACKGROUND_SIGMA = 3  # pixels of the inpainted image
_BACKGROUND_COSINE_RANGE = (0.6, 0.9)
_MIN_PROJECTION_COSINE = 0.1
_MAX_REPLACED_RADIANCE = 2


class Reference:
    """A photo of a person in the target light. Create one with `Reference.read`."""

    def __init__(self, photo: Photo, cutout: Cutout, device: torch.device) -> None:
        """`photo` is upright; `cutout` may be from a smaller copy of it."""
        self._cutout, self._device = cutout, device
        self._clean_plate = CleanPlate(photo.rgb, cutout) if photo.alpha is None else None

    @classmethod
    def read(
        cls,
        photo: ImageSource | Photo,
        mask: ImageSource | None = None,
        face: int | None = None,
        device: str | torch.device | None = None,
    ) -> "Reference":
        """Read `photo` (a path, a PIL image or an sRGB array) and extract its person.

        `mask` replaces the automatic matte. `face` counts from 0, the largest.
        """
        resolved_device, full_photo = resolve_device(device), read_photo(photo)
        small_photo = full_photo.limit_size(_MAX_ESTIMATION_SIZE)
        matte = None
        if mask is not None:
            matte = resize_image(read_mask(mask, *full_photo.rgb.shape[:2]), small_photo.rgb.shape)
        try:
            cutout = extract_cutout(small_photo, Selection(face, matte), resolved_device)
        except NoFaceError as error:
            if face:
                raise
            raise NoFaceError("Found no person in the reference; choose a photo of someone in that light.") from error
        return cls(
            full_photo.limit_size(_MAX_PLATE_SIZE).rotate_quarter_turns(cutout.quarter_turns), cutout, resolved_device
        )

    @cached_property
    def light(self) -> Light:
        """The estimated light. On a face it is as bright as a white world of strength 1, for any skin and exposure."""
        network_light = encode_reference(load_default_network(self._device), self._cutout)
        radiance, encodings = network_light.environment.radiance, network_light.environment.reference_encodings
        if self._cutout.has_face:
            radiance, network_cast = fit_environment_map(self._cutout, radiance, self._device)
            encodings = tuple(replace(encoding, weight=_NETWORK_CODE_WEIGHT) for encoding in encodings)
        else:
            lobe_weights, _ = project_light(network_light)
            network_cast = rgb_to_tint(lobe_weights.sum(0))
        colour = tint_to_rgb(estimate_reference_cast(measure_illuminant_cues(self._cutout), network_cast))
        if self._clean_plate is not None:
            radiance = _project_background(_normalise_radiance(radiance, colour), self._clean_plate.inpainted_rgb)
        return Light(Environment(_normalise_radiance(radiance, colour), encodings))

    @property
    def plate(self) -> Array:
        """The clean plate, linear [height, width, 3]: the photo with the person inpainted."""
        return self._require_clean_plate().rgb

    def composite(self, frame: Frame) -> Frame:
        """Return `frame` over the clean plate, which is scaled to cover it and shifted to hide the inpainted area."""
        return frame.replace_with_composite(self._require_clean_plate().composite_foreground(frame.rgba))

    def _require_clean_plate(self) -> CleanPlate:
        if self._clean_plate is None:
            raise InputError("The reference is a cut-out, so it has no background; use the whole photo.")
        return self._clean_plate


def _normalise_radiance(radiance: Array, face_irradiance: Array) -> Array:
    """Scale the channels of the map `radiance` so that `compute_face_irradiance` gives `face_irradiance`."""
    current_irradiance = compute_face_irradiance(Light(Environment(radiance)))
    return np.asarray(radiance * (face_irradiance / (current_irradiance + _IRRADIANCE_EPSILON)), np.float32)


def _project_background(radiance: Array, background: Array) -> Array:
    """Replace the part of the map `radiance` behind the person by the image `background`, but keep bright sources."""
    x, y, z = np.moveaxis(compute_map_directions(len(radiance)).astype(np.float32), -1, 0)
    blurred = blur_gaussian(background, _BACKGROUND_SIGMA)
    scale = max(blurred.shape) / _BACKGROUND_EXTENT / np.maximum(y, _MIN_PROJECTION_COSINE)
    columns, rows = blurred.shape[1] / 2 + x * scale, blurred.shape[0] / 2 - z * scale
    projected = cv2.remap(blurred, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    weight = smoothstep(*_BACKGROUND_COSINE_RANGE, y)[..., None]
    return np.asarray(radiance + weight * (projected - radiance.clip(max=_MAX_REPLACED_RADIANCE)))
