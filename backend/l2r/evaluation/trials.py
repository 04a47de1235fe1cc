"""Trials: the image of every method for one case."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from l2r_models.lite2relight.preprocessing import prepare_network_inputs
from l2r_models.lite2relight.results import RelitSubject

from ..core.errors import NoFaceError
from ..core.types import Array
from ..engines.lite2relight.compositing import network_to_linear
from ..engines.lite2relight.light_map import encode_light
from ..engines.lite2relight.weights import LoadedWeights
from ..engines.registry import lift
from ..scene.camera import Camera
from ..training.crops import Crop
from .cases import Case, LightPair, photo_to_rgba, select_target_views

BASELINE_METHOD = "unchanged photo"
SOURCE_VIEW, NEW_VIEW = "source view", "new view"


@dataclass(frozen=True)
class Trial:
    """The images to score against one ground truth. All are [height, width, 4], linear, with straight alpha."""

    name: str
    view: str  # the group in which its scores are averaged
    ground_truth: Array
    images: dict[str, Array]  # by method; empty if an engine detected no face
    key_error_degrees: float | None = None  # of Match Lighting


def run_engine_trials(cases: Iterable[Case], engines: Sequence[str], device: torch.device) -> Iterator[Trial]:
    """Render every case with every engine. Consecutive cases with the same photo reuse its portraits."""
    photo, portraits = None, []
    for case in cases:
        if photo is None or not np.array_equal(photo.rgb, case.photo.rgb):
            photo = case.photo
            try:
                portraits = [lift(photo, engine, device=device) for engine in engines]
            except NoFaceError:
                portraits = []
        images = {portrait.engine: portrait.render(case.light, case.camera).rgba for portrait in portraits}
        if images:
            images = {BASELINE_METHOD: photo_to_rgba(photo)} | images
        yield Trial(case.name, SOURCE_VIEW if case.camera == Camera() else NEW_VIEW, case.ground_truth, images)


def run_network_trials(
    crops: list[Crop], light_pairs: list[LightPair], runs: dict[str, LoadedWeights]
) -> Iterator[Trial]:
    """Render one subject's crops with the raw Lite2Relight networks, and add the first run's unrelit reconstruction."""
    source_crop, first_model = crops[0], next(iter(runs.values())).model
    size = first_model.config.image_size
    for pair_index, (source_light, target_light) in enumerate(light_pairs):
        source_image, source_matte = source_crop.render_image(source_light, size)
        methods = {}
        for name, weights in runs.items():
            model = weights.model
            subject = model.lift(source_image, source_matte, source_crop.camera)
            if model is first_model:
                kernels = model.superresolution.compute_kernels(subject.latent)
                methods["reconstruction"] = model, RelitSubject(subject, subject.planes, kernels, 0)
            light_map = encode_light(target_light, source_crop.head_axes, weights.orientation, model.config.map_shape)
            methods[name] = model, model.relight(subject, torch.from_numpy(light_map))
        for crop_index in select_target_views(len(crops), pair_index):
            crop = crops[crop_index]
            images = {BASELINE_METHOD: _crop_to_rgba(source_image, source_matte)}
            for name, (model, relit_subject) in methods.items():
                images[name] = _network_to_rgba(model.render(relit_subject, crop.camera if crop_index else None).image)
            target_image, target_matte = crop.render_image(target_light, size)
            ground_truth = _crop_to_rgba(target_image, target_matte)
            ground_truth[..., 3] = target_matte / 255
            trial_name = f"{source_crop.subject.name} {pair_index} view {crop.view_index}"
            yield Trial(trial_name, NEW_VIEW if crop_index else SOURCE_VIEW, ground_truth, images)


def _crop_to_rgba(image: Tensor, matte: Tensor) -> Array:
    """Return an 8-bit crop as the network receives it, in opaque linear RGBA."""
    batch = prepare_network_inputs(image, matte)[0]
    return _network_to_rgba(batch[0])


def _network_to_rgba(image: Tensor) -> Array:
    """Convert a network image [3, height, width] in -1..1 to opaque linear RGBA [height, width, 4]."""
    rgba = torch.cat([network_to_linear(image), torch.ones_like(image[:1])])
    return rgba.permute(1, 2, 0).contiguous().cpu().numpy()
