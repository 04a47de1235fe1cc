"""The lite2relight engine's portrait.

Near the source view, the ratio of the networks' relit and reconstructed images multiplies the full-resolution photo.
At larger angles, or under an edit, the networks' image is composited instead. The surface renderer supplies everything
outside the crop, and also the exposure, since the relighting network sees only a light's direction and colour.
"""

import copy
import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import torch
from torch import Tensor
from torch.nn import functional

from l2r_models.interpolation import smoothstep
from l2r_models.lite2relight.model import DENSITY_BLEND_DEGREES
from l2r_models.lite2relight.results import RelitSubject, RenderedView

from ...core.errors import InputError, SetupError
from ...core.types import ProgressCallback
from ...imaging.tensor_maps import array_to_map
from ...io.photo import Photo
from ...perception.cutout import extract_cutout
from ...perception.selection import Selection
from ...reconstruction.surface import ReconstructedSurface
from ...rendering.surface_renderer import MAX_PITCH_DEGREES, MAX_YAW_DEGREES, RenderOutput, SurfaceRenderer
from ...scene.camera import Camera, Window
from ...scene.edit import Edit
from ...scene.equirectangular import compute_solid_angles
from ...scene.light import Light
from ...scene.render_request import RenderRequest
from ..common.cutout_portrait import CutoutPortrait
from ..common.portrait import Portrait
from .compositing import (
    DIVISION_EPSILON,
    VisualHull,
    compute_geometry_pass,
    compute_lighting_ratio,
    compute_weighted_mean,
    extend_foreground,
    network_to_linear,
    resample_crop,
)
from .framing import CropFraming, crop_window
from .light_map import encode_light
from .store import load_weights
from .weights import LoadedWeights

_RATIO_ONLY_DEGREES = 2.0  # up to this angle from the source view, the networks' image is not composited
_MIN_ALPHA = 1e-6

# The progress fractions at which stages start.
_CUTOUT_PROGRESS = 0.05
_INVERSION_PROGRESS = 0.5


class Lite2RelightPortrait(CutoutPortrait):
    """A portrait that the Lite2Relight networks relight. `weights` defaults to the imported ones."""

    engine = "lite2relight"
    max_yaw = MAX_YAW_DEGREES
    max_pitch = MAX_PITCH_DEGREES

    def __init__(
        self,
        photo: Photo,
        selection: Selection,
        device: torch.device,
        progress: ProgressCallback,
        weights: LoadedWeights | None = None,
    ) -> None:
        self._weights = weights or load_weights(device)
        model = self._weights.model
        progress(_CUTOUT_PROGRESS, "Finding the person")
        cutout = extract_cutout(photo, selection, device, require_face=True)
        super().__init__(cutout, device)
        self.surface = ReconstructedSurface(
            cutout, device, lambda fraction, step: progress(_INVERSION_PROGRESS * fraction, step)
        )
        self.renderer = SurfaceRenderer(self.surface)
        self.skin_mask = array_to_map(self.surface.skin.facial_skin, device)  # on the surface's texel grid

        self.framing = CropFraming.from_cutout(cutout)
        source_camera = self.framing.to_network_camera(Camera())
        # The networks' input: a uint8 image and its uint8 matte.
        self.crop = crop_window(cutout, self.framing.compute_window(Camera()), model.config.image_size)
        self._crop_matte = self.crop[1].to(device)[None] / 255
        self._hull = VisualHull.from_matte(source_camera, self._crop_matte)

        progress(_INVERSION_PROGRESS, "Inverting the photo")
        self.subject = model.lift(*self.crop, source_camera)
        self.reconstruction = model.render_reconstruction(self.subject).image
        self._is_cropped = False
        self._cached_relit: tuple[bytes, RelitSubject] | None = None
        self._cached_ratio: tuple[RelitSubject, Tensor] | None = None

    def cropped(self) -> Portrait:
        """Return a portrait that renders only the networks' square image."""
        portrait = copy.copy(self)
        portrait._is_cropped, portrait.size = True, (len(self.crop[1]),) * 2
        return portrait

    def resample_to_grid(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Resample a map of the source crop to the surface's texel grid; also return the crop's feathered weight."""
        grid = self.surface.grid
        return resample_crop(values, self.framing.compute_window(Camera()), grid.window, grid.shape)

    def draw_frames(self, requests: list[RenderRequest], edits: list[Edit]) -> Iterator[RenderOutput]:
        """Yield one frame per request. Consecutive requests with one light are relit once and rendered in batches."""
        for light, group in groupby(requests, key=lambda request: request.light):
            yield from self._draw_relit_frames(self._relight_subject(light, edits), list(group))

    def draw_material(self, request: RenderRequest) -> Tensor:
        """Return the surface's material passes. The networks' lighting, which covers the crop, counts as diffuse."""
        if self._is_cropped:
            camera = replace(request.camera, window=self.framing.compute_window(request.camera), size=self.size)
            request = replace(request, camera=camera)
        lighting = self.compute_lighting(request)
        lighting[3:] *= 0 if self._is_cropped else 1 - self.resample_to_grid(self._crop_matte)[1]
        return self.renderer.draw_material(request, lighting)

    def _draw_relit_frames(self, relit: RelitSubject, requests: list[RenderRequest]) -> Iterator[RenderOutput]:
        network_weights = [
            1 if self._is_cropped else max(relit.freedom, _compute_novel_view_weight(request.camera))
            for request in requests
        ]
        cameras = [
            self._select_network_camera(request.camera)
            for request, network_weight in zip(requests, network_weights, strict=True)
            if network_weight
        ]
        rendered_views = self._weights.model.render_views(relit, cameras)
        for request, network_weight in zip(requests, network_weights, strict=True):
            if self._is_cropped:
                yield self._draw_crop(request, next(rendered_views))
                continue
            lighting = self.compute_lighting(request)
            if network_weight < 1:
                lighting = self._transfer_lighting(relit, lighting, 1 - network_weight)
            output = self.renderer.draw_frame(request, lighting)
            if network_weight:
                opacity = network_weight * (1 - request.look.photo_light * (1 - relit.freedom))
                output = self._composite_view(output, request.camera, next(rendered_views), opacity)
            yield output

    def _select_network_camera(self, view: Camera) -> Tensor | None:
        """Return the camera [25] of `view`, or None for the source view, whose geometry the model has cached."""
        return self.framing.to_network_camera(view) if view.yaw or view.pitch else None

    def _relight_subject(self, light: Light, edits: list[Edit]) -> RelitSubject:
        model, offset = self._weights.model, torch.zeros(self.subject.latent.shape, device="cpu")
        for edit in edits:
            if edit.direction.shape not in (offset.shape, (1, offset.shape[1])):
                raise InputError(
                    f"An edit's direction is {list(edit.direction.shape)}; use one of {list(offset.shape)}."
                )
            offset += edit.strength * torch.from_numpy(edit.direction)
        env = encode_light(light, self.framing.head_axes, self._weights.orientation, model.config.map_shape)
        cache_key = env.tobytes() + offset.numpy().tobytes()
        if self._cached_relit is None or self._cached_relit[0] != cache_key:
            relit = model.relight(self.subject, torch.from_numpy(env), offset)
            if not relit.planes.isfinite().all():
                raise SetupError(
                    "The Lite2Relight weights give NaN or infinity even in float32; weaken any edits, "
                    "import other weights, or choose the mesh engine."
                )
            self._cached_relit = cache_key, relit
        return self._cached_relit[1]

    def _transfer_lighting(self, relit: RelitSubject, lighting: Tensor, weight: float) -> Tensor:
        """Inside the crop, blend `lighting` [6, height, width] by `weight` towards the photo's times the ratio image.

        The latter is first scaled to give the skin the same mean colour as `lighting` does.
        """
        if self._cached_ratio is None or self._cached_ratio[0] is not relit:
            relit_image = network_to_linear(self._weights.model.render(relit).image)
            reconstructed_image = network_to_linear(self.reconstruction)
            self._cached_ratio = relit, compute_lighting_ratio(relit_image, reconstructed_image, self._crop_matte)
        ratio, crop_weight = self.resample_to_grid(self._cached_ratio[1])
        transferred = self.surface.photo_lighting * ratio.repeat(2, 1, 1)
        gain = self._compute_skin_colour(lighting) / (self._compute_skin_colour(transferred) + DIVISION_EPSILON)
        return lighting.lerp(transferred * gain.repeat(2, 1, 1), crop_weight * weight)

    def _compute_skin_colour(self, lighting: Tensor) -> Tensor:
        """Return the skin's mean colour [3, 1, 1] under `lighting`: a diffuse factor, then specular radiance."""
        return compute_weighted_mean(self.surface.material.albedo * lighting[:3] + lighting[3:], self.skin_mask)

    def _composite_view(self, base: RenderOutput, view: Camera, rendered: RenderedView, opacity: float) -> RenderOutput:
        """Composite the networks' image at `opacity` over the frame `base`, matching their mean colours."""
        base_rgba, draw_base_geometry = base
        source_window = self.framing.compute_window(view)
        region, region_window = _find_covered_pixels(source_window, view.window or self.window, base_rgba.shape)
        background = base_rgba[region].permute(2, 0, 1)
        if not background.numel():
            return base
        region_shape = background.shape[1:]
        matte = self._hull.compute_matte(rendered, self.framing.to_network_camera(view))
        colour = extend_foreground(network_to_linear(rendered.image), matte)
        foreground, crop_weight = resample_crop(torch.cat([colour, matte]), source_window, region_window, region_shape)

        overlap = crop_weight * background[3] * foreground[3]
        target_colour = compute_weighted_mean(background[:3], overlap)
        gain = target_colour / (compute_weighted_mean(foreground[:3], overlap) + DIVISION_EPSILON)

        # The "over" operator, for straight alpha.
        coverage = crop_weight * opacity * foreground[3]
        alpha = background[3] + coverage * (1 - background[3])
        blend_weight = coverage / alpha.clamp(min=_MIN_ALPHA)
        rgba = base_rgba.clone()
        rgba[region] = torch.cat([background[:3].lerp(foreground[:3] * gain, blend_weight), alpha]).permute(1, 2, 0)

        def draw_geometry() -> Tensor:
            geometry = draw_base_geometry()
            crop_geometry = self._compute_crop_geometry(view, rendered)
            resampled = resample_crop(crop_geometry, source_window, region_window, region_shape)[0]
            geometry[region] = geometry[region].lerp(resampled.permute(1, 2, 0), blend_weight[0, ..., None])
            return _finalise_geometry(geometry, rgba)

        return rgba, draw_geometry

    def _draw_crop(self, request: RenderRequest, rendered: RenderedView) -> RenderOutput:
        """Return the networks' image alone, scaled by the light's mean radiance."""
        view, radiance = request.camera, request.light.environment.radiance
        hull_matte = self._hull.compute_matte(rendered, self.framing.to_network_camera(view))
        matte = self._crop_matte.lerp(hull_matte, _compute_novel_view_weight(view))
        radiance_integral = float((radiance * compute_solid_angles(*radiance.shape[:2])).sum())
        mean_radiance = request.light.strength * radiance_integral / (3 * 4 * math.pi)  # over channels and the sphere
        colour = network_to_linear(rendered.image) * mean_radiance * 2**request.look.exposure
        rgba = torch.cat([colour, matte]).permute(1, 2, 0).contiguous()
        return rgba, lambda: _finalise_geometry(self._compute_crop_geometry(view, rendered).permute(1, 2, 0), rgba)

    def _compute_crop_geometry(self, view: Camera, rendered: RenderedView) -> Tensor:
        """Return [4, size, size]: view-space normals, and depth from the camera in metres."""
        framing = self.framing
        geometry = compute_geometry_pass(
            rendered, framing.to_network_camera(view), framing.eyes_in_world, framing.metres_per_unit
        )
        geometry[3] += self.get_camera_distance(view) - float(framing.eyes @ view.axes[:, 2])
        return geometry


def _compute_novel_view_weight(view: Camera) -> float:
    """Return the weight of the networks' image: 0 near the source view, rising to 1 at `DENSITY_BLEND_DEGREES`."""
    return smoothstep(_RATIO_ONLY_DEGREES, DENSITY_BLEND_DEGREES, math.hypot(view.yaw, view.pitch))


def _find_covered_pixels(
    window: Window, frame_window: Window, frame_shape: tuple[int, ...]
) -> tuple[tuple[slice, slice], Window]:
    """Return the rows and columns of a frame that `window` covers, and the window of exactly those pixels."""
    height, width = frame_shape[:2]
    pixel_height, pixel_width = frame_window.height / height, frame_window.width / width
    left, right = (
        min(max(round((x - frame_window.left) / pixel_width), 0), width) for x in (window.left, window.right)
    )
    top, bottom = (
        min(max(round((frame_window.top - y) / pixel_height), 0), height) for y in (window.top, window.bottom)
    )
    snapped_window = Window(
        frame_window.left + left * pixel_width,
        frame_window.left + right * pixel_width,
        frame_window.top - bottom * pixel_height,
        frame_window.top - top * pixel_height,
    )
    return (slice(top, bottom), slice(left, right)), snapped_window


def _finalise_geometry(geometry: Tensor, rgba: Tensor) -> Tensor:
    """Renormalise the normals in `geometry` [height, width, 4], and zero the pixels in which `rgba` is transparent."""
    return torch.cat([functional.normalize(geometry[..., :3], dim=-1), geometry[..., 3:]], -1) * (rgba[..., 3:] > 0)
