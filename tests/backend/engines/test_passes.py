"""The diffuse and specular passes of every engine."""

import tracemalloc

import numpy as np
import OpenImageIO as oiio
import pytest
import torch
from astronaut_lighting import lift_with_ot3
from lite2relight_models import EllipsoidModel, lift_with_model

import l2r
from l2r.engines.common.rotated_portrait import RotatedPortrait

SMALL_SIZE = 160, 160
LOOK = l2r.Look(exposure=2, shadow_softness=0.5, highlights=3, photo_light=0.5)


def check_passes(frame):
    """The passes sum to the colour, and no visible component of the colour is missing from the diffuse pass."""
    colour, is_opaque = frame.rgba[..., :3], frame.alpha > 0.99
    assert np.allclose(frame.diffuse + frame.specular, colour, atol=1e-5) and frame.specular.min() >= 0
    is_hole = ((frame.diffuse <= 0) & (colour > 1e-3)).any(-1)
    assert is_hole[is_opaque].mean() < 1e-3
    assert np.median(frame.albedo[is_opaque]) > 0.01


@pytest.fixture(scope="module")
def light(hdri):
    return l2r.Light.from_hdri(hdri)


@pytest.mark.parametrize("engine", ["mesh", "rotated", "ot3", "lite2relight"])
def test_passes_sum_to_colour_without_holes(engine, portrait, astronaut, light):
    match engine:
        case "rotated":
            portrait = RotatedPortrait(portrait, 1)
        case "ot3":
            portrait = lift_with_ot3(astronaut)
        case "lite2relight":
            portrait = lift_with_model(astronaut, EllipsoidModel())
            check_passes(portrait.cropped().render(light))
    check_passes(portrait.render(light))
    check_passes(portrait.render(light, l2r.Camera(15, 5, size=SMALL_SIZE), look=LOOK))


def create_frame(rgba, specular):
    geometry, material = torch.ones(*rgba.shape[:2], 4), torch.full((*rgba.shape[:2], 7), specular)
    return l2r.Frame(rgba, "mesh", False, lambda: geometry, lambda: material)


def test_composite_weights_the_specular_pass_by_coverage():
    frame = create_frame(np.full((1, 1, 4), [0.8, 0.8, 0.8, 0.25], np.float32), specular=0.4)
    composite = frame.replace_with_composite(np.full((1, 1, 4), [0.2, 0.2, 0.2, 1], np.float32))  # over black
    assert np.allclose([composite.diffuse, composite.specular], 0.1)


def test_negative_component_is_diffuse():
    frame = create_frame(np.full((1, 1, 4), [-0.1, 0.5, 0.1, 1], np.float32), specular=0.2)
    assert np.allclose([frame.diffuse[0, 0], frame.specular[0, 0]], [[-0.1, 0.3, 0], [0, 0.2, 0.1]])


def test_saving_passes_allocates_less_than_one_layer(tmp_path, monkeypatch):
    monkeypatch.setattr("l2r.io.exr_writer._BAND_VALUE_COUNT", 1)
    frame = create_frame(np.random.default_rng(0).random((1500, 60, 4), np.float32), specular=0.3)
    tracemalloc.start()
    frame.save(tmp_path / "a.exr", passes=True)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < frame.rgba.nbytes / 2
    image = oiio.ImageBuf(str(tmp_path / "a.exr"))
    channels = dict(zip(image.spec().channelnames, image.get_pixels("float").transpose(2, 0, 1), strict=True))
    for name in ("albedo", "diffuse", "specular"):
        assert np.allclose(channels[f"{name}.B"], getattr(frame, name)[..., 2] * frame.alpha, atol=5e-4)
