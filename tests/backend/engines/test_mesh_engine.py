"""The frames of the mesh engine: their format, their limits and their device."""

import numpy as np
import OpenImageIO as oiio
import pytest
import torch
from PIL import Image
from portrait_measurements import WHITE_LIGHT, composite_over_grey, find_top_face

import l2r
from l2r.io.photo import read_photo


def test_default_frame_is_aligned_with_photo(portrait, astronaut):
    frame = portrait.render(WHITE_LIGHT)
    assert frame.rgba.shape == (512, 512, 4) and frame.rgba.dtype == np.float32 and frame.engine == "mesh"
    assert frame.alpha[120, 225] == frame.alpha[400, 150] == 1 and frame.alpha[60, 400] == 0
    assert ((frame.alpha > 0.1) & (frame.alpha < 0.9)).sum() > 500
    offsets = find_top_face(composite_over_grey(frame)).landmarks - find_top_face(read_photo(astronaut).rgb).landmarks
    assert np.abs(offsets[:, :2]).mean() < 1.5


def test_view_past_limit_is_clamped_and_keeps_light_relative_to_camera(portrait, hdri):
    light = l2r.Light.from_hdri(hdri)
    past_limit = portrait.render(light, l2r.Camera.orbit(80))
    at_limit = portrait.render(light.rotated(35), l2r.Camera.orbit(45))
    assert past_limit.held and not at_limit.held
    assert np.allclose(past_limit.rgba, at_limit.rgba, atol=2e-3)


def test_frame_saves_straight_srgb_png_and_premultiplied_exr(portrait, tmp_path):
    frame = portrait.render(WHITE_LIGHT)
    frame.save(tmp_path / "a.png")
    frame.save(tmp_path / "a.EXR", passes=True)
    linear = frame.rgba[..., :3].astype(np.float64).clip(0, 1)
    expected_srgb = np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)  # IEC 61966-2-1
    # Half a level of rounding, and 0.025 from the encoder's 16-bit table.
    assert np.abs(np.asarray(Image.open(tmp_path / "a.png"))[..., :3] - 255 * expected_srgb).max() < 0.53
    stored = oiio.ImageBuf(str(tmp_path / "a.EXR")).get_pixels("float")
    assert np.allclose(stored[..., :3], frame.rgba[..., :3] * frame.rgba[..., 3:], rtol=2e-3, atol=1e-4)


def test_engine_creates_no_tensor_on_default_device(astronaut, hdri):
    """A tensor that ignores the selected device would be a meta tensor, and fail as it would beside a GPU's."""
    with torch.device("meta"):
        portrait = l2r.lift(astronaut, device="cpu")
        frames = [portrait.render(l2r.Light.from_hdri(hdri), l2r.Camera.orbit(yaw)) for yaw in (0, 20)]
        assert all(frame.depth.any() for frame in frames) and portrait.bounds.width > 0.5


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
@pytest.mark.parametrize("yaw", [0, 20])
def test_cuda_frame_matches_cpu_frame(portrait, astronaut, hdri, yaw):
    light, camera = l2r.Light.from_hdri(hdri), l2r.Camera.orbit(yaw)
    cuda_frame = l2r.lift(astronaut, device="cuda").render(light, camera)
    assert np.abs(cuda_frame.rgba - portrait.render(light, camera).rgba).mean() < 2e-3
