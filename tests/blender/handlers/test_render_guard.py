"""A render updates a stale portrait, or warns about it."""

import threading
import time
from pathlib import Path

import bpy
import numpy as np
import pytest
from scene_helpers import get_background_node, get_pixels, get_plane_image, read_image, render_frame


def compute_brightness(image):
    return image[..., :3].mean()


def test_animation_of_still_or_stale_bake_matches_fresh_bake(scene, portrait, tmp_path):
    def render_animation(name):
        scene.render.filepath, scene.render.image_settings.file_format = str(tmp_path / name), "OPEN_EXR"
        bpy.ops.render.render(animation=True)
        return np.stack([read_image(path) for path in sorted(tmp_path.glob(f"{name}*"))])

    scene.render.use_persistent_data = True
    bpy.ops.l2r.relight()
    bpy.ops.l2r.add_orbit()
    from_still = render_animation("still")
    bpy.ops.l2r.bake()
    fresh = render_animation("fresh")
    assert np.abs(from_still - fresh).mean() < 0.1 * np.abs(fresh[0] - fresh[2]).mean()

    Path(get_plane_image(portrait).filepath).with_name("frame_0002.exr").unlink()
    assert np.abs(render_animation("gap") - fresh).mean((1, 2, 3)) == pytest.approx([0, 0, 0], abs=1e-3)

    get_background_node().inputs["Strength"].default_value = 0.5
    errors = np.abs(render_animation("stale") - fresh / 2)[..., :3].mean((1, 2, 3))
    assert errors == pytest.approx([0, 0, 0], abs=1e-3)
    assert get_plane_image(portrait).source == "SEQUENCE"


def test_render_thread_waits_for_update_on_main_thread(addon, scene, portrait):
    render_guard = addon.handlers.render_guard
    bpy.ops.l2r.relight()
    initial_brightness, portrait.l2r.exposure = compute_brightness(get_pixels(get_plane_image(portrait))), -2
    render_guard._begin_render(scene)
    render_thread = threading.Thread(target=render_guard._prepare_frame, args=[scene])
    render_thread.start()
    while render_thread.is_alive():
        time.sleep(render_guard.advance_frame_update())
    assert compute_brightness(get_pixels(get_plane_image(portrait))) == pytest.approx(initial_brightness / 4, rel=0.05)


@pytest.mark.parametrize("expected_cause", ["Keep Up to Date is off", "backend is not set up"])
def test_render_warns_when_update_is_impossible(addon, job_state, portrait, expected_cause, monkeypatch, caplog):
    bpy.ops.l2r.relight()
    expected, portrait.l2r.exposure = render_frame(), 1
    if expected_cause == "Keep Up to Date is off":
        portrait.l2r.keep_up_to_date = False
    else:
        monkeypatch.setattr(addon.pipeline.backend_session, "build_backend_command", lambda: None)
    assert np.array_equal(render_frame(), expected)
    for message in (caplog.text, job_state.last_error):
        assert "may be out of date" in message and expected_cause in message


@pytest.mark.parametrize("operator_name", ["relight", "bake"])
def test_persistent_data_never_renders_stale_image(scene, portrait, operator_name, tmp_path):
    """Cycles identifies a packed image by its address, which a new image can reuse."""
    scene.render.use_persistent_data, scene.frame_end, scene.cycles.samples = True, 8, 1
    getattr(bpy.ops.l2r, operator_name)()
    initial_brightness = compute_brightness(render_frame())
    for frame, exposure in [(1, -1), (8, -8)]:
        portrait.l2r.exposure = exposure
        portrait.l2r.keyframe_insert("exposure", frame=frame)
    scene.render.filepath = str(tmp_path / "frame")
    bpy.ops.render.render(animation=True)
    frame_paths = sorted(tmp_path.glob("frame*"))
    assert len(frame_paths) == 8
    for frame, path in enumerate(frame_paths, 1):
        scene.frame_set(frame)
        expected = pytest.approx(initial_brightness * 2**portrait.l2r.exposure, rel=0.03)
        assert compute_brightness(read_image(path)) == expected and compute_brightness(render_frame()) == expected
