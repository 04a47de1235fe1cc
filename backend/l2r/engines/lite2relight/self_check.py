"""The self-check of imported weights on the sample portrait: reconstruction, reduced precision and map orientation."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from l2r_models.lite2relight import Lite2Relight
from l2r_models.lite2relight.preprocessing import prepare_network_inputs
from l2r_models.lite2relight.results import LiftedSubject

from ...core.types import Array, ProgressCallback
from ...io.model_files import SAMPLE_PHOTO_PATH
from ...io.photo import read_photo
from ...perception.selection import Selection
from ...scene.camera import Camera
from ...scene.equirectangular import compute_map_directions
from ...scene.light import Light
from .compositing import compute_weighted_mean, network_to_linear
from .light_map import MapOrientation, encode_light
from .orientation_search import estimate_orientation
from .portrait import Lite2RelightPortrait
from .weights import LoadedWeights

MIN_PSNR_DECIBELS = 17.0  # of the reconstruction, inside the matte
MAX_PRECISION_ERROR = 0.005  # RMS difference from float32, of images in -1..1
MIN_CORRELATION = 0.5

_IMAGE_RANGE = 2  # of values in -1..1; also the error that a NaN counts as
_MIN_RELATIVE_MSE = 1e-10  # limits the PSNR to 100 dB
_PRECISION_YAW_DEGREES = 25  # of the novel view in which precisions are compared
_SKIN_THRESHOLD = 0.5

# The test lights: azimuth and elevation in degrees, and a spherical Gaussian over an ambient radiance of 1.
_LIGHT_ANGLES_DEGREES = tuple((45 * index, 30 if index % 4 in (0, 3) else -20) for index in range(8))
_LIGHT_AMPLITUDE = 60
_LIGHT_SHARPNESS = 14
_LIGHT_MAP_HEIGHT = 32

# The progress fractions at which stages start.
_PRECISION_PROGRESS = 0.3
_ORIENTATION_PROGRESS = 0.5


@dataclass(frozen=True)
class SelfCheckResult:
    """The measurements of the self-check."""

    psnr_decibels: float
    precision_error: float | None  # None if the device has no reduced precision; infinite if it overflowed
    orientation: MapOrientation
    correlation: float  # of the response to the test lights with Lambertian shading

    @property
    def precision_agrees(self) -> bool:
        return self.precision_error is not None and self.precision_error <= MAX_PRECISION_ERROR

    @property
    def passed(self) -> bool:
        return self.psnr_decibels >= MIN_PSNR_DECIBELS and self.correlation >= MIN_CORRELATION

    @property
    def findings(self) -> tuple[str, ...]:
        """One sentence per measurement, for the user."""
        if self.precision_error is None:
            precision_text = "none on this device."
        elif math.isinf(self.precision_error):
            precision_text = "it overflowed, so float32 is used."
        else:
            usage = "used" if self.precision_agrees else "not used"
            precision_text = f"{self.precision_error:.4f} RMS from float32, {usage}."
        light_text = f"the map is {self.orientation}" if self.correlation >= MIN_CORRELATION else "the face ignores it"
        return (
            f"Reconstruction: {self.psnr_decibels:.1f} dB ({MIN_PSNR_DECIBELS:g} needed).",
            f"Reduced precision: {precision_text}",
            f"Light: correlation {self.correlation:.2f} ({MIN_CORRELATION:g} needed); {light_text}.",
        )


def run_self_check(
    model: Lite2Relight,
    device: torch.device,
    progress: ProgressCallback,
    known_orientation: MapOrientation | None = None,
) -> SelfCheckResult:
    """Measure `model` on the sample portrait, and leave it in the precision in which it should be used.

    A `known_orientation` is tested instead of searching for the best one.
    """
    reduced_precision = model.precision
    model.configure_inference(precision=torch.float32)
    portrait = Lite2RelightPortrait(
        read_photo(SAMPLE_PHOTO_PATH),
        Selection(),
        device,
        lambda fraction, _: progress(_PRECISION_PROGRESS * fraction, "Reconstructing the sample"),
        LoadedWeights(model, MapOrientation()),
    )
    psnr_decibels = _measure_reconstruction_psnr(portrait, device)

    light_directions = np.array([Camera(*angles).axes[:, 2] @ Camera().axes for angles in _LIGHT_ANGLES_DEGREES])
    light_maps = [_build_light_map(direction, model.config.map_shape) for direction in light_directions]
    precision_error = None
    if reduced_precision != torch.float32:
        progress(_PRECISION_PROGRESS, "Comparing precisions")
        precision_error = _measure_precision_error(model, portrait, light_maps[1], reduced_precision)
        if precision_error > MAX_PRECISION_ERROR:
            model.configure_inference(precision=torch.float32)

    is_skin = portrait.skin_mask[0] > _SKIN_THRESHOLD
    brightness = _measure_brightness(model, portrait, light_maps, is_skin, progress)
    if precision_error is not None and precision_error <= MAX_PRECISION_ERROR and model.precision != reduced_precision:
        precision_error = math.inf  # it overflowed under one of the test lights
    normals = portrait.surface.front.normals[:, is_skin].T.cpu().numpy() @ Camera().axes.T @ portrait.framing.head_axes
    orientation, correlation = estimate_orientation(light_directions, brightness, normals, known_orientation)
    is_reliable = known_orientation is not None or correlation >= MIN_CORRELATION
    return SelfCheckResult(
        psnr_decibels, precision_error, orientation if is_reliable else MapOrientation(), correlation
    )


def _measure_reconstruction_psnr(portrait: Lite2RelightPortrait, device: torch.device) -> float:
    image, matte = (tensor.to(device) for tensor in portrait.crop)
    squared_error = (portrait.reconstruction.clamp(-1, 1) - prepare_network_inputs(image, matte)[0][0]).square()
    mse = float(compute_weighted_mean(squared_error, matte / 255).nan_to_num(_IMAGE_RANGE**2).mean())
    return -10 * math.log10(mse / _IMAGE_RANGE**2 + _MIN_RELATIVE_MSE)


def _measure_precision_error(
    model: Lite2Relight, portrait: Lite2RelightPortrait, env: Tensor, reduced_precision: torch.dtype
) -> float:
    """Switch `model` from float32 to `reduced_precision`, and return the larger RMS change of two relit views."""
    cameras = [None, portrait.framing.to_network_camera(Camera(_PRECISION_YAW_DEGREES))]

    def render_images(subject: LiftedSubject) -> Tensor:
        return torch.stack([view.image for view in model.render_views(model.relight(subject, env), cameras)])

    float32_images = render_images(portrait.subject)
    model.configure_inference(precision=reduced_precision)
    reduced_images = render_images(model.lift(*portrait.crop, portrait.subject.camera))
    if model.precision != reduced_precision:  # it has fallen back to float32
        return math.inf
    return float((reduced_images - float32_images).square().mean((1, 2, 3)).sqrt().nan_to_num(_IMAGE_RANGE).max())


def _measure_brightness(
    model: Lite2Relight,
    portrait: Lite2RelightPortrait,
    light_maps: list[Tensor],
    texel_mask: Tensor,
    progress: ProgressCallback,
) -> Array:
    """Return the linear brightness [lights, points] of the relit source view at the surface texels in `texel_mask`."""
    rows = []
    for index, env in enumerate(light_maps):
        fraction = _ORIENTATION_PROGRESS + (1 - _ORIENTATION_PROGRESS) * index / len(light_maps)
        progress(fraction, "Measuring the light's direction")
        grey = network_to_linear(model.render(model.relight(portrait.subject, env)).image).mean(0, keepdim=True)
        rows.append(portrait.resample_to_grid(grey)[0][0, texel_mask].nan_to_num().cpu().numpy())
    return np.array(rows)


def _build_light_map(direction: Array, shape: tuple[int, int]) -> Tensor:
    """Encode a broad light from `direction` over a dim sky, which resembles the network's training maps."""
    cosines = compute_map_directions(_LIGHT_MAP_HEIGHT) @ direction
    radiance = 1 + _LIGHT_AMPLITUDE * np.exp(_LIGHT_SHARPNESS * (cosines - 1))
    return torch.from_numpy(encode_light(Light.from_array(radiance[..., None]), np.eye(3), MapOrientation(), shape))
