"""Painted matte corrections."""

import bpy
from scene_helpers import get_pixels, get_plane_image


def measure_relit_coverage():
    bpy.ops.l2r.relight()
    return get_pixels(get_plane_image(bpy.context.object))[..., 3].sum()


def test_matte_fix_changes_alpha_and_is_saved(scene, portrait, tmp_path):
    automatic_coverage = measure_relit_coverage()
    bpy.ops.l2r.paint_matte()
    assert measure_relit_coverage() == automatic_coverage
    canvas = portrait.l2r.matte_fix
    pixels = get_pixels(canvas).copy()
    pixels[435:445, 405:415] = 0, 1, 0, 1  # a dab on the helmet
    canvas.pixels.foreach_set(pixels[::-1].ravel())
    corrected_coverage = measure_relit_coverage()
    assert 1.25 < corrected_coverage / automatic_coverage < 1.4
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "scene.blend"))
    bpy.ops.wm.revert_mainfile()
    assert measure_relit_coverage() == corrected_coverage
    bpy.ops.l2r.matte_tool(tool="CLEAR")
    assert measure_relit_coverage() == automatic_coverage


def test_canvas_timer_detects_stroke_without_depsgraph_update(addon, portrait):
    tracker = addon.utils.state.get_state(addon.scene.change_tracker.ChangeTracker)

    def read_strokes():
        return addon.scene.subject.Subject.from_portrait(portrait, tracker.fingerprints).strokes

    bpy.ops.l2r.paint_matte()
    canvas, area = portrait.l2r.matte_fix, bpy.context.window_manager.windows[0].screen.areas[0]
    area.type = "IMAGE_EDITOR"
    area.spaces.active.image, area.spaces.active.ui_mode = canvas, "PAINT"
    assert read_strokes() is None
    canvas.pixels[:4] = 1, 0, 0, 1
    assert read_strokes() is None, "the cache must be stale, or the timer is not tested"
    addon.handlers.matte_canvas.detect_paint_strokes()
    assert read_strokes() is not None
