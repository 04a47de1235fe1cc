"""The ot3 engine's portrait: the network predicts a ratio image, which multiplies the full-resolution photo."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, lru_cache, partial

import numpy as np
import torch
from torch import Tensor

from l2r_models.interpolation import smoothstep
from l2r_models.ot3.model import OT3

from ...core.types import Array, ProgressCallback
from ...imaging.colour import compute_luminance
from ...imaging.filters import blur_gaussian, inpaint_push_pull
from ...imaging.tensor_maps import array_to_map, map_to_array, resize_map
from ...io.photo import Photo
from ...light_estimation.ot3.framing import GAMMA, compute_square_crop, prepare_network_inputs
from ...light_estimation.ot3.lobes import compute_face_irradiance, project_light
from ...light_estimation.ot3.weights import load_default_network
from ...perception.cutout import extract_cutout
from ...perception.detection.box import resample_box
from ...perception.detection.landmarks import OUTLINE
from ...perception.selection import Selection
from ...reconstruction.appearance.colour_cast import (
    estimate_colour_cast,
    measure_illuminant_cues,
    rgb_to_tint,
    tint_to_rgb,
)
from ...reconstruction.appearance.texture import build_photo_texture
from ...reconstruction.surface import ReconstructedSurface
from ...rendering.surface_renderer import RenderOutput, SurfaceRenderer
from ...scene.camera import Camera, Window
from ...scene.edit import Edit
from ...scene.light import Light
from ...scene.render_request import RenderRequest
from ...scene.window_resampling import resample_to_window
from ..common.cutout_portrait import CutoutPortrait

_DETECTION_PROGRESS, _ENCODING_PROGRESS = 0.1, 0.9
_NETWORK_CAST_GAIN = 2  # the network predicts about half of a colour cast
_MIN_UPRIGHT_COSINE = 0.87  # a reference that is tilted further is treated as any other environment map

_NON_FACE_WEIGHT = 1e-4  # in the face's mean colour, so that the mean is defined if the face is outside the crop
_FACE_COLOUR_EPSILON = 1e-9
_IRRADIANCE_EPSILON = 1e-20

_RELIABLE_ALPHA_RANGE = (0.1, 0.7)  # the predicted ratio is inpainted where alpha is lower
_RATIO_UPSAMPLING = 4
_RATIO_SIGMA = 1.5  # pixels, after upsampling


class OT3Portrait(CutoutPortrait):
    """A portrait that is relit in 2D. It needs no face, and supports no change of viewpoint."""

    engine = "ot3"
    max_yaw = max_pitch = 0.0

    def __init__(
        self,
        photo: Photo,
        selection: Selection,
        device: torch.device,
        progress: ProgressCallback,
        network: OT3 | None = None,
    ) -> None:
        progress(_DETECTION_PROGRESS, "Finding the person")
        self._cutout = cutout = extract_cutout(photo, selection, device)
        super().__init__(cutout, device)

        progress(_ENCODING_PROGRESS, "Encoding the person")
        self._device, self._crop = device, compute_square_crop(cutout)
        self._network = network or load_default_network(device)
        image, self._mask = prepare_network_inputs(cutout, self._crop, self._network.config.size, device)
        source_latent = self._network.encode_light(image, self._mask)
        self._subject = self._network.encode_subject(image, self._mask, source_latent)
        self._weighted_face_rgb = self._extract_face_rgb(image)
        self._white_balance = self._estimate_white_balance(source_latent)

        white_light = Light.uniform()
        white_log_ratio = self._predict_log_ratio(white_light, project_light(white_light)[0])
        self._white_luminance_ratio = float(compute_luminance(self._compute_face_ratio(white_log_ratio)))
        self._texture = build_photo_texture(cutout, device)

    @property
    def bounds(self) -> Window:
        return self._texture.window

    @cached_property
    def renderer(self) -> SurfaceRenderer:  # type: ignore[override]
        """The source of passes, textures and the bust, because the network predicts no geometry or material."""
        return SurfaceRenderer(ReconstructedSurface(self._cutout, self._device))

    def draw_frames(self, requests: list[RenderRequest], edits: list[Edit]) -> Iterator[RenderOutput]:
        self.reject_edits(edits)
        for request in requests:
            ratio = self._compute_ratio_image(request.light).lerp_(self._mask.new_ones(()), request.look.photo_light)
            rgba = self._draw_colour(ratio * 2**request.look.exposure, request.camera)
            yield rgba, partial(self._draw_geometry, request)

    def draw_material(self, request: RenderRequest) -> Tensor:
        """Return the surface's albedo and roughness. A ratio image adds no highlight, so the specular pass is 0."""
        no_lighting = torch.zeros_like(self.renderer.surface.photo_lighting)
        return self.renderer.draw_material(_remove_parallax(request), no_lighting)

    def _extract_face_rgb(self, image: Tensor) -> Tensor:
        """Return the network's input `image` as linear colour [3, size, size], weighted by the face's mask."""
        shape = image.shape[2:]
        face_mask = self._crop.transform_face(self._cutout.face, shape).draw_mask(OUTLINE, shape)
        foreground = ((image[0] + 1) / 2) ** GAMMA * self._mask[0]
        return foreground * (array_to_map(face_mask, self._device) + _NON_FACE_WEIGHT) + _FACE_COLOUR_EPSILON

    def _estimate_white_balance(self, source_latent: Tensor) -> Array:
        """Return the RGB gain that removes the colour cast of the photo's light."""
        light_colour = self._network.predict_log_lobes(source_latent)[0].exp().sum(0).cpu().numpy()
        network_cast = _NETWORK_CAST_GAIN * rgb_to_tint(light_colour)
        return 1 / tint_to_rgb(estimate_colour_cast(measure_illuminant_cues(self._cutout), network_cast))

    def _compute_ratio_image(self, light: Light) -> Tensor:
        """Return the relit colour divided by the photo's, [3, height, width], over the cutout's box.

        The network provides only the shading: the face's mean colour becomes the photo's times the light's. Under a
        reference's light it does not set the brightness either, which would depend on the reference's skin tone.
        """
        lobe_weights, brightness = project_light(light)
        log_ratio = self._predict_log_ratio(light, lobe_weights)
        irradiance = compute_face_irradiance(light)
        target_colour = irradiance / (irradiance.mean() + _IRRADIANCE_EPSILON) * self._white_balance
        face_ratio = self._compute_face_ratio(log_ratio)
        if light.environment.reference_encodings:
            luminance_ratio = float(irradiance.mean())
        else:
            luminance_ratio = brightness * float(compute_luminance(face_ratio)) / self._white_luminance_ratio
        gain = target_colour * luminance_ratio / face_ratio
        return array_to_map(np.exp(self._resample_to_cutout(log_ratio)) * gain, self._device)

    def _resample_to_cutout(self, log_ratio: Tensor) -> Array:
        """Extend `log_ratio` beyond the matte, and resample it from the network's crop to the cutout's box."""
        box = self._cutout.box
        alpha = map_to_array(resize_map(self._mask[0], log_ratio.shape[1:]))[..., 0]
        extended = inpaint_push_pull(map_to_array(log_ratio), smoothstep(*_RELIABLE_ALPHA_RANGE, alpha))
        crop_resolution = _RATIO_UPSAMPLING * len(alpha)
        shape = tuple(max(round(crop_resolution * extent / self._crop.shape[0]), 2) for extent in box.shape)
        return blur_gaussian(resample_box(extended, self._crop, box, shape), _RATIO_SIGMA)

    def _predict_log_ratio(self, light: Light, lobe_weights: Array) -> Tensor:
        """Return the logarithm of the factor on linear colour, [3, height, width], over the network's crop.

        The light code is a weighted mean of the upright references' codes; the environment map's code has the
        remaining weight.
        """
        code = environment_code = self._network.lobes_to_code(self._mask.new_tensor(lobe_weights)[None])
        for encoding in light.environment.reference_encodings:
            rotation = encoding.map_to_reference @ light.scene_to_map
            if rotation[2, 2] > _MIN_UPRIGHT_COSINE and np.linalg.det(rotation) > 0:
                code_cycle = _decode_code_cycle(self._network, tuple(encoding.code.tolist()), self._device)
                yaw_radians = math.atan2(rotation[1, 0] - rotation[0, 1], rotation[0, 0] + rotation[1, 1])
                reference_code = self._network.interpolate_code(code_cycle, math.degrees(yaw_radians))
                code = code + encoding.weight * (reference_code - environment_code)
        return self._network.predict_log_ratio(self._subject, code)[0] * GAMMA

    def _compute_face_ratio(self, log_ratio: Tensor) -> Array:
        """Return the RGB factor by which `log_ratio` changes the face's mean colour."""
        face_rgb = self._weighted_face_rgb
        relit_rgb = face_rgb * resize_map(log_ratio, face_rgb.shape[1:]).exp()
        return (relit_rgb.sum((1, 2)) / face_rgb.sum((1, 2))).cpu().numpy()

    def _draw_colour(self, ratio: Tensor, camera: Camera) -> Tensor:
        """Return the photo times `ratio` as RGBA [height, width, 4], in the window and at the size of `camera`."""
        window = camera.window or self.window
        size = camera.size or self.compute_native_size(window)
        if (window, size) == (self.window, self.size):
            return self._texture.shade_photo_view(ratio, _apply_ratio)
        texture = self._texture.prefilter_rgba(window, size[0])
        relit_texture = _apply_ratio(resize_map(ratio, texture.shape[1:]), texture)
        rgba, (u, v) = resample_to_window(relit_texture, self.bounds, window, size[::-1])
        is_inside_texture = ((v > 0) & (v < 1))[:, None] & (u > 0) & (u < 1)
        return rgba.mul_(is_inside_texture).permute(1, 2, 0).contiguous()

    def _draw_geometry(self, request: RenderRequest) -> Tensor:
        request = _remove_parallax(request)
        _, draw_geometry = self.renderer.draw_frame(request, self.compute_lighting(request))
        return draw_geometry()


def _apply_ratio(ratio: Tensor, rgba: Tensor) -> Tensor:
    return torch.cat([ratio * rgba[:3], rgba[3:]])


def _remove_parallax(request: RenderRequest) -> RenderRequest:
    """Move the camera to the photo's distance, so that the 3D passes align with the 2D colour."""
    return replace(request, camera=replace(request.camera, distance=None))


@lru_cache(maxsize=8)
def _decode_code_cycle(network: OT3, latent: tuple[float, ...], device: torch.device) -> Tensor:
    return network.decode_code_cycle(torch.tensor([latent], device=device))
