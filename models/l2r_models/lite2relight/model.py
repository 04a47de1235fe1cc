"""The Lite2Relight pipeline: lift a portrait once, relight it once per environment map, render it from any camera."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from ..interpolation import smoothstep
from .acceleration import CudaGraphCache, TensorFunction, select_fast_dtype
from .afa import AFA
from .cameras import compute_angle_degrees
from .config import Config
from .encoder import Encoder
from .field import TriplaneDecoder, TriplaneField
from .occlusion import compute_occlusion_mask, mix_planes
from .preprocessing import prepare_network_inputs
from .relighter import Relighter
from .results import LiftedSubject, RelitSubject, RenderedView
from .stylegan import Backbone, SuperResolution
from .tensor_names import PARTS, PartTensors, check_shape, map_tensor_names
from .volume import RayGeometry, VolumeRenderer

logger = logging.getLogger(__name__)

DENSITY_BLEND_DEGREES = 10.0  # angle from the source view at which the relit density has replaced the photo's
_FULL_EDIT_NORM = 0.25  # RMS norm of an edit's rows at which the relit density is used in the source view too
_CPU_RAY_BATCH_SIZE = 1024
_CPU_STRIP_COUNT = 6
_GPU_FRAME_BATCH_SIZE = 4
_MIN_RAY_BATCH_SIZE = 256
_RAY_BATCH_DIVISOR = 4  # applied after every out-of-memory error


class Lite2Relight(nn.Module):
    """The encoder, AFA, the relighting network and the EG3D generator.

    A new instance is differentiable and computes in float32, for training; see `configure_inference`.
    """

    _graph_cache: CudaGraphCache | None

    def __init__(self, config: Config | None = None) -> None:
        super().__init__()
        self.config = config = config or Config()
        self.mean_latent = nn.Parameter(torch.zeros(config.latent_width))
        self.encoder = Encoder(config)
        self.afa = AFA(config)
        self.relighter = Relighter(config)
        self.backbone = Backbone(config)
        self.decoder = TriplaneDecoder(config)
        self.superresolution = SuperResolution(config)
        self.configure_training()

    @classmethod
    def from_tensors(
        cls, parts: PartTensors, device: str | torch.device = "cpu", exact: bool = False, config: Config | None = None
    ) -> "Lite2Relight":
        """Build a model for inference from `parts`, which maps every name in `PARTS` to that checkpoint's tensors.

        `exact` selects float32 with no skipped samples. Raise `TensorMismatchError` if a tensor does not fit `config`.
        """
        with torch.device("meta"):
            model = cls(config)
        # Checkpoints omit the scalar num_batches_tracked buffers, which must not stay on the meta device.
        state = {
            key: torch.zeros((), dtype=placeholder.dtype, device=device) if not placeholder.ndim else placeholder
            for key, placeholder in model.state_dict().items()
        }
        for key, (part, stored_name) in map_tensor_names(model).items():
            tensor = parts.get(part, {}).get(stored_name)
            check_shape(part, stored_name, None if tensor is None else tensor.shape, state[key].shape)
            state[key] = torch.as_tensor(tensor, dtype=state[key].dtype, device=device)
        model.load_state_dict(state, assign=True)
        return model.configure_inference(exact)

    def to_tensors(self) -> dict[str, dict[str, Tensor]]:
        """Return the tensors by part and by checkpoint name: the inverse of `from_tensors`."""
        state = self.state_dict()
        parts: dict[str, dict[str, Tensor]] = {part: {} for part in PARTS}
        for key, (part, stored_name) in map_tensor_names(self).items():
            parts[part][stored_name] = state[key].contiguous()
        return parts

    @property
    def device(self) -> torch.device:
        return self.mean_latent.device

    def configure_inference(self, exact: bool = False, precision: torch.dtype | None = None) -> "Lite2Relight":
        """Freeze the parameters and enable the optimisations of the current device.

        `precision` is the dtype of the large convolutions, by default the device's fastest. `exact` overrides it with
        float32, and disables sample skipping, TF32 and CUDA graphs.
        """
        self.eval().requires_grad_(False)
        on_cpu = self.device.type == "cpu"
        self.exact = exact
        self.precision = torch.float32 if exact else precision or select_fast_dtype(self.device)
        ray_batch_size = _CPU_RAY_BATCH_SIZE if on_cpu else self.config.render_size**2
        self.volume_renderer = VolumeRenderer(self.config, ray_batch_size, skip_samples=on_cpu and not exact)
        self.frame_batch_size = 1 if on_cpu else _GPU_FRAME_BATCH_SIZE
        self._graph_cache = CudaGraphCache() if self.device.type == "cuda" and not exact else None
        return self

    def configure_training(self) -> "Lite2Relight":
        """Select exact float32 computation that is valid on any device. Leave `training` and `requires_grad` alone."""
        self.precision, self.exact = torch.float32, True
        self.volume_renderer = VolumeRenderer(self.config, self.config.render_size**2, skip_samples=False)
        self.frame_batch_size = 1
        self._graph_cache = None
        return self

    @contextmanager
    def restrict_autocast(self) -> Iterator[None]:
        """Apply an enclosing autocast only to the convolutions that inference reduces. Rays and latents use float32."""
        device_type, previous_precision = self.device.type, self.precision
        if torch.is_autocast_enabled(device_type):
            self.precision = torch.get_autocast_dtype(device_type)
        try:
            with torch.autocast(device_type, enabled=False):
                yield
        finally:
            self.precision = previous_precision

    def build_field(self, planes: Tensor) -> TriplaneField:
        """Return the radiance field of `planes` [3 * channels, plane size, plane size]."""
        return TriplaneField(planes, self.decoder, use_gather=self.volume_renderer.skip_samples)

    def lift(self, portrait: Tensor, matte: Tensor, camera: Tensor) -> LiftedSubject:
        """Invert an aligned crop: uint8 `portrait` [size, size, 3], uint8 `matte` [size, size] and `camera` [25]."""
        size = self.config.image_size
        _check_byte_tensor("portrait", portrait, (size, size, 3))
        _check_byte_tensor("matte", matte, (size, size))
        return self._run_with_precision_fallback(
            lambda: self._invert_portrait(portrait.to(self.device), matte.to(self.device), camera),
            lambda subject: (subject.correction, subject.planes),
        )

    def relight(self, subject: LiftedSubject, env: Tensor, edit: Tensor | None = None) -> RelitSubject:
        """Relight `subject` with the tone-mapped environment map `env` (uint8 [height, width, 3]).

        `edit` [rows, width] is added to the latent after relighting, so it preserves the new lighting.
        """
        _check_byte_tensor("env", env, (*self.config.map_shape, 3))
        edit_norm = 0.0 if edit is None else float(edit.square().sum(1).mean().sqrt())
        freedom = smoothstep(0, _FULL_EDIT_NORM, edit_norm)
        offset = torch.zeros_like(subject.latent) if edit is None else edit.to(subject.latent)
        inputs = subject.latent, subject.correction, subject.camera, env.to(self.device), offset
        planes, *kernels = self._run_with_precision_fallback(
            lambda: self._run_step(self._relight_latent, *inputs), lambda tensors: tensors
        )
        return RelitSubject(subject, planes, kernels, freedom)

    def apply_latent(self, subject: LiftedSubject, latent: Tensor) -> RelitSubject:
        """Do the part of `relight` that follows the relighting network, for the relit `latent` [rows, width]."""
        planes, *kernels = self._synthesise_planes(subject.latent, latent, subject.correction, subject.camera)
        return RelitSubject(subject, planes, kernels, 0)

    def render_reconstruction(self, subject: LiftedSubject) -> RenderedView:
        """Render the source view under the photo's original lighting."""
        kernels = self.superresolution.compute_kernels(subject.latent, self.precision)
        return self.render(RelitSubject(subject, subject.planes, kernels, 0))

    def render(self, relit: RelitSubject, camera: Tensor | None = None) -> RenderedView:
        """Render `relit` from `camera` [25], by default from the source view."""
        return next(self.render_views(relit, [camera]))

    def render_views(self, relit: RelitSubject, cameras: Sequence[Tensor | None]) -> Iterator[RenderedView]:
        """Yield one view per camera, rendering `frame_batch_size` at a time. None stands for the source view."""
        start = 0
        while start < len(cameras):
            views = self._run_with_precision_fallback(
                partial(self._render_batch, relit, cameras, start), lambda batch: [view.image for view in batch]
            )
            start += len(views)
            yield from views

    def encode_images(self, half_images: Tensor) -> Tensor:
        """Return latents [batch, rows, width] for half-resolution images in -1..1: the first stage of `lift`."""
        latents: Tensor = self.mean_latent + self.encoder(half_images)
        return latents

    def align_features(self, image: Tensor, latent: Tensor, camera: Tensor) -> LiftedSubject:
        """Run AFA for `image` [1, 3, size, size] in -1..1 and `latent` [rows, width]: the second stage of `lift`."""
        camera_on_host, camera = camera.detach().cpu().float(), self._upload_camera(camera)
        features, low_planes = self.backbone.run_low_blocks(latent)
        latent_planes = self.backbone.run_high_blocks(features, low_planes, latent, self.precision)[0]
        (first_render,) = self._upsample_features(
            self._render_free_view(latent_planes, camera)[0][None],
            *self.superresolution.compute_kernels(latent, self.precision),
        )
        aligned_features = self.afa(image, first_render, features, self.precision)
        planes = self.backbone.run_high_blocks(aligned_features, low_planes, latent, self.precision)[0]
        geometry = self.volume_renderer.trace_geometry(self.build_field(planes), camera)
        return LiftedSubject(camera, camera_on_host, latent, aligned_features - features, planes, geometry)

    def _invert_portrait(self, portrait: Tensor, matte: Tensor, camera: Tensor) -> LiftedSubject:
        full_image, half_image = prepare_network_inputs(portrait, matte)
        return self.align_features(full_image, self.encode_images(half_image)[0], camera)

    def _relight_latent(
        self, latent: Tensor, correction: Tensor, camera: Tensor, env: Tensor, edit: Tensor
    ) -> Sequence[Tensor]:
        relit_latent = latent + self.relighter(latent[None], env[None])[0] + edit
        return self._synthesise_planes(latent, relit_latent, correction, camera)

    def _synthesise_planes(
        self, source_latent: Tensor, latent: Tensor, correction: Tensor, camera: Tensor
    ) -> Sequence[Tensor]:
        """Return the occlusion-mixed planes of `latent`, followed by its super-resolution kernels."""
        features, low_planes = self.backbone.run_low_blocks(latent)
        base_features = features if self.config.moves_features else self.backbone.run_low_blocks(source_latent)[0]
        aligned_features = correction + base_features  # Eq. 7
        aligned_planes, latent_planes = self.backbone.run_high_blocks(
            torch.cat([aligned_features, features]), low_planes, latent, self.precision
        )
        with torch.no_grad():
            depth = self.volume_renderer.trace_geometry(self.build_field(aligned_planes), camera).depth
        mask = compute_occlusion_mask(depth, camera, self.config.plane_size)
        planes = mix_planes(mask, aligned_planes, latent_planes)
        return planes, *self.superresolution.compute_kernels(latent, self.precision)

    def _render_batch(self, relit: RelitSubject, cameras: Sequence[Tensor | None], start: int) -> list[RenderedView]:
        """Render a batch from `cameras[start]`. Its size is read here, since an out-of-memory retry reduces it."""
        renders = [self._render_features(relit, camera) for camera in cameras[start : start + self.frame_batch_size]]
        kernels = [kernel.to(torch.promote_types(kernel.dtype, self.precision)) for kernel in relit.kernels]
        (images,) = self._run_step(self._upsample_features, torch.stack([render[0] for render in renders]), *kernels)
        return [RenderedView(image, *render) for image, render in zip(images, renders, strict=True)]

    def _render_features(self, relit: RelitSubject, camera: Tensor | None) -> Sequence[Tensor]:
        """Return the features, depth and opacity of one view.

        The paper uses the photo's density in the source view and the relit density in all others. Blending the two
        near the source view avoids a discontinuity there.
        """
        subject = relit.subject
        angle_degrees = (
            0.0 if camera is None else compute_angle_degrees(camera.detach().cpu().float(), subject.camera_on_host)
        )
        relit_weight = max(relit.freedom, smoothstep(0, DENSITY_BLEND_DEGREES, angle_degrees))
        device_camera = subject.camera if camera is None else self._upload_camera(camera)
        if relit_weight == 1:
            return self._run_step(self._render_free_view, relit.planes, device_camera)
        if camera is None and relit_weight == 0:
            geometry = subject.geometry
        else:
            blended_field = self.build_field(subject.planes.lerp(relit.planes, relit_weight))
            geometry = self.volume_renderer.trace_geometry(blended_field, device_camera)
        (features,) = self._run_step(self._render_fixed_view, relit.planes, device_camera, *geometry)
        return features, geometry.depth, geometry.opacity

    def _render_free_view(self, planes: Tensor, camera: Tensor) -> Sequence[Tensor]:
        """Return features, depth and opacity, with both colour and density from `planes`."""
        features, geometry = self.volume_renderer.render_features(self.build_field(planes), camera)
        return features, geometry.depth, geometry.opacity

    def _render_fixed_view(self, planes: Tensor, camera: Tensor, *geometry: Tensor) -> Sequence[Tensor]:
        """Return features with colour from `planes` and density from `geometry`, the fields of a `RayGeometry`."""
        return (self.volume_renderer.recolour_geometry(self.build_field(planes), camera, RayGeometry(*geometry)),)

    def _upsample_features(self, features: Tensor, *kernels: Tensor) -> Sequence[Tensor]:
        return (self.superresolution(features, kernels, _CPU_STRIP_COUNT if features.is_cpu else 1),)

    def _upload_camera(self, camera: Tensor) -> Tensor:
        if camera.shape != (25,):
            raise ValueError(f"camera must have 25 numbers, not the shape {list(camera.shape)}")
        return camera.to(self.device, torch.float32, non_blocking=self.device.type == "cuda")

    def _run_step(self, step: TensorFunction, *inputs: Tensor) -> Sequence[Tensor]:
        return self._graph_cache.run_step(step, *inputs) if self._graph_cache else step(*inputs)

    def _run_with_precision_fallback[Result](
        self, compute: Callable[[], Result], get_outputs: Callable[[Result], Sequence[Tensor]]
    ) -> Result:
        """Run `compute`. If reduced precision gives a NaN or an infinity, switch permanently to float32 and retry."""
        result = self._run_with_memory_fallback(compute)
        if self.exact or self.precision == torch.float32 or self.device.type == "meta":
            return result
        if torch.stack([output.isfinite().all() for output in get_outputs(result)]).all():
            return result
        logger.warning("Lite2Relight overflowed in %s and continues in float32.", self.precision)
        self.precision = torch.float32
        # The captured graphs compute in the reduced precision.
        self._graph_cache = CudaGraphCache() if self._graph_cache else None
        return self._run_with_memory_fallback(compute)

    def _run_with_memory_fallback[Result](self, compute: Callable[[], Result]) -> Result:
        """Run `compute`. If GPU memory runs out, retry without CUDA graphs and with smaller batches."""
        while True:
            try:
                with torch.backends.cudnn.flags(
                    enabled=True, benchmark=False, deterministic=True, allow_tf32=not self.exact
                ):
                    return compute()
            except torch.OutOfMemoryError:
                if self.volume_renderer.ray_batch_size <= _MIN_RAY_BATCH_SIZE:
                    raise
            self._graph_cache, self.frame_batch_size = None, 1
            self.volume_renderer.ray_batch_size //= _RAY_BATCH_DIVISOR
            torch.cuda.empty_cache()


def _check_byte_tensor(name: str, tensor: Tensor, shape: tuple[int, ...]) -> None:
    if tensor.dtype != torch.uint8 or tensor.shape != shape:
        raise ValueError(f"{name} must be uint8 {list(shape)}, not {tensor.dtype} {list(tensor.shape)}")
