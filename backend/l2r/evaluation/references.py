"""Trials in which the target light is given by a reference: another person, in front of the lighting environment."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from l2r_models.ot3.model import OT3

from ..core.errors import NoFaceError
from ..core.types import Array, ignore_progress
from ..engines.common.portrait import Portrait
from ..engines.ot3.portrait import OT3Portrait
from ..engines.registry import lift
from ..imaging.colour import linear_to_srgb_bytes, srgb_to_linear
from ..io.photo import Photo
from ..light_estimation.ot3.encoding import encode_reference
from ..light_estimation.ot3.lobes import project_light
from ..light_estimation.reference import Reference
from ..perception.cutout import extract_cutout
from ..perception.selection import Selection
from ..scene.camera import Camera
from ..scene.light import Light
from ..stage.dataset import Subject
from ..stage.relighting import lamp_weights, relight, render_backdrop
from .cases import LightPair, photo_to_rgba
from .key_light import compute_key_light_error
from .trials import BASELINE_METHOD, Trial

_ROTATIONS_DEGREES = 0, -90, 90
_METERED_BRIGHTNESS = 0.9
_FOREGROUND_ALPHA = 0.5
_DEVIATION_EPSILON = 1e-6


@dataclass(frozen=True)
class ReferenceCase:
    """A photo to relight like `reference`, whose true light is `light`."""

    name: str
    photo: Photo
    reference: Photo  # opaque
    reference_matte: Array
    light: Light
    ground_truths: list[Array]  # one per rotation of the light


def generate_reference_cases(
    subjects: list[Subject], light_pairs: dict[str, list[LightPair]]
) -> Iterator[ReferenceCase]:
    """Yield one case per subject and light pair. A light is metered as by a camera, once for all its rotations."""
    for subject_index, subject in enumerate(subjects):
        for pair_index, light_pair in enumerate(light_pairs[subject.name]):
            source_light, target_light = map(_meter_light, light_pair)
            rotated_lights = [target_light.rotated(degrees) for degrees in _ROTATIONS_DEGREES]
            source, *targets = _relight_front_view(subject, [source_light, *rotated_lights])
            reference_index = (subject_index + 1 + pair_index % max(len(subjects) - 1, 1)) % len(subjects)
            (person,) = _relight_front_view(subjects[reference_index], [target_light])
            assert person.alpha is not None
            backdrop = render_backdrop(target_light, len(person.rgb))
            composite = backdrop + person.alpha[..., None] * (person.rgb - backdrop)
            yield ReferenceCase(
                name=f"{subject.name} {pair_index}",
                photo=Photo(source.rgb.clip(0, 1), source.alpha),
                reference=Photo(srgb_to_linear(linear_to_srgb_bytes(composite))),
                reference_matte=person.alpha,
                light=target_light,
                ground_truths=[photo_to_rgba(target) for target in targets],
            )


def run_reference_trials(
    cases: Iterator[ReferenceCase], engines: Sequence[str], networks: dict[str, OT3], device: torch.device
) -> Iterator[Trial]:
    """Yield one trial per case and rotation. `engines` use Match Lighting, and `networks` their own encoders."""
    for case in cases:
        try:
            methods = _prepare_networks(case, networks, device)
            matched_light = Reference.read(case.reference, device=device).light if engines else None
            if matched_light:
                portraits = (lift(case.photo, engine, device=device) for engine in engines)
                methods |= {portrait.engine: (portrait, matched_light) for portrait in portraits}
        except NoFaceError:
            yield Trial(case.name, "", case.ground_truths[0], {})
            continue
        baselines = {BASELINE_METHOD: photo_to_rgba(case.photo), "colour transfer": transfer_colour_statistics(case)}
        for degrees, ground_truth in zip(_ROTATIONS_DEGREES, case.ground_truths, strict=True):
            images = {name: portrait.render(light.rotated(degrees)).rgba for name, (portrait, light) in methods.items()}
            key_error = compute_key_light_error(matched_light, case.light) if matched_light and not degrees else None
            yield Trial(case.name, f"turned {degrees}", ground_truth, baselines | images, key_error)


def transfer_colour_statistics(case: ReferenceCase) -> Array:
    """Return the photo as linear RGBA, with the per-channel sRGB mean and variance of the reference's person."""
    assert case.photo.alpha is not None
    srgb = linear_to_srgb_bytes(case.photo.rgb) / 255
    source_pixels = srgb[case.photo.alpha > _FOREGROUND_ALPHA]
    target_pixels = linear_to_srgb_bytes(case.reference.rgb[case.reference_matte > _FOREGROUND_ALPHA]) / 255
    standardised = (srgb - source_pixels.mean(0)) / (source_pixels.std(0) + _DEVIATION_EPSILON)
    transferred = standardised * target_pixels.std(0) + target_pixels.mean(0)
    return np.dstack([srgb_to_linear(transferred.clip(0, 1)), case.photo.alpha])


def _meter_light(light: Light) -> Light:
    _, brightness = project_light(light)
    return replace(light, strength=_METERED_BRIGHTNESS / brightness)


def _relight_front_view(subject: Subject, lights: list[Light]) -> list[Photo]:
    view = subject.view(0)
    directions = subject.lamps @ view.camera.axes @ Camera().axes.T  # in portrait space
    images = (relight(view.olat, lamp_weights(light, directions)) for light in lights)
    return [Photo(view.unpremultiply(image), view.matte) for image in images]


def _prepare_networks(
    case: ReferenceCase, networks: dict[str, OT3], device: torch.device
) -> dict[str, tuple[Portrait, Light]]:
    """Return, by name, every network's lifted photo and its estimate of the reference's light."""
    if not networks:
        return {}
    cutout = extract_cutout(case.reference, Selection(), device)
    return {
        name: (
            OT3Portrait(case.photo, Selection(), device, ignore_progress, network),
            encode_reference(network, cutout),
        )
        for name, network in networks.items()
    }
