"""The .blend files and bakes that earlier releases wrote; see tests/fixtures/README.md."""

import base64
import io
import json
import shutil
from pathlib import Path

import bpy
import numpy as np
import pytest
from scene_helpers import add_light, get_part, get_pixels, get_plane_image, read_image, render_frame, run_live_preview

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures"
FRAMES = 1, 2, 3
COMMON_SETTINGS = {
    "engine": "mesh",
    "face": 1,
    "light_rotation": 0.5,
    "shadow_softness": 0.25,
    "highlights": 1.5,
    "photo_light": 0.125,
    "display": "RELIT",
    "made_with": "mesh engine on cpu",
    "shows": "Baked frames 1 to 3",
}
RELEASE_SETTINGS = {
    "b68b273": {"scene_light": False, "keep_up_to_date": False, "passes": False, "first_frame": 1, "reference": None},
    "2c28016": {"scene_light": True, "keep_up_to_date": True, "passes": True, "first_frame": 2},
}


@pytest.fixture(params=list(RELEASE_SETTINGS))
def release(request):
    return request.param


@pytest.fixture
def project_directory(scene, release, tmp_path):
    directory = shutil.copytree(FIXTURE_DIRECTORY / release / "blend", tmp_path / "project")
    bpy.ops.wm.open_mainfile(filepath=str(directory / "scene.blend"))
    return directory


@pytest.fixture
def portrait(project_directory):
    return bpy.data.objects["Baked"]


def read_bake_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.glob("l2r_frames/*/*")}


def assert_stored_settings(portrait, release):
    expected = COMMON_SETTINGS | RELEASE_SETTINGS[release]
    assert {name: getattr(portrait.l2r, name) for name in expected} == expected
    assert tuple(portrait.l2r.image.size) == (212, 125)
    (edit,) = portrait.l2r.edits
    assert (edit.name, edit.suffix) == ("age", ".npy")
    assert np.array_equal(np.load(io.BytesIO(base64.b64decode(edit.content))), np.linspace(-1, 1, 512, dtype="f4"))
    for frame, exposure, strength in ((1, -0.5, 0), (2, 0.125, 0), (3, 0.75, 0), (10, 0.75, 1.5)):
        bpy.context.scene.frame_set(frame)
        assert (portrait.l2r.exposure, edit.strength) == pytest.approx((exposure, strength), abs=1e-5)


def test_settings_and_keyframes_keep_their_values(portrait, release):
    assert_stored_settings(portrait, release)


@pytest.mark.parametrize("release", ["2c28016"])
def test_references_matte_fix_and_principled_plane_are_preserved(portrait):
    settings = portrait.l2r
    references = [(image.name, tuple(image.size)) for image in (settings.reference, settings.second_reference)]
    assert references == [("reference.jpg", (115, 125)), ("second_reference.jpg", (115, 125))]
    for frame, blend in zip(FRAMES, (0.25, 0.5, 0.75), strict=True):
        bpy.context.scene.frame_set(frame)
        assert settings.reference_blend == pytest.approx(blend, abs=1e-5)
    matte_fix = get_pixels(settings.matte_fix)[..., :3]
    assert (matte_fix[110:, 169:] == (1, 0, 0)).all() and (matte_fix[75:81, 159:169] == (0, 1, 0)).all()
    assert len(get_part(portrait, "shadow").data.vertices) == 2485

    principled_portrait = bpy.data.objects["Card"]
    nodes = get_part(principled_portrait, "lit_plane").active_material.node_tree.nodes
    assert principled_portrait.l2r.display == "LIT_PLANE"
    assert {tuple(node.image.size) for node in nodes if node.type == "TEX_IMAGE"} == {(151, 125)}


def test_bake_renders_stored_pixels_without_backend(addon, project_directory, monkeypatch, caplog):
    """A frame that is misclassified as stale needs the backend, whose absence is logged as a warning."""
    monkeypatch.setenv("L2R_PYTHON", str(project_directory / "missing_python"))
    run_live_preview(addon)
    with np.load(project_directory / "renders.npz") as expected:
        for frame in FRAMES:
            assert np.abs(render_frame(frame) - expected[f"frame_{frame}"]).mean() < 2e-3
        assert np.abs(expected["frame_1"] - expected["frame_3"]).mean() > 0.02
    assert caplog.messages == []


@pytest.mark.parametrize("release", ["b68b273"])
def test_format_1_portrait_ignores_added_light(addon, portrait, caplog):
    expected = render_frame(1)
    add_light("POINT", (0, -1, 0), 60)
    run_live_preview(addon)
    assert np.abs(render_frame(1) - expected).max() < 1e-3
    assert caplog.messages == []
    assert get_plane_image(portrait).source == "SEQUENCE"


def test_relight_and_bake_keep_stored_files_and_settings(portrait, project_directory, release):
    stored_files, stored_render = read_bake_files(project_directory), render_frame(2)
    (stored_index,) = project_directory.glob("l2r_frames/*/take.json")
    assert bpy.ops.l2r.relight() == {"FINISHED"} and portrait.l2r.shows == "Still of frame 2"
    assert len(get_part(portrait, "shadow").data.vertices) > 0
    # The engine may change between releases, so only the silhouette is compared.
    assert np.abs(render_frame(2) - stored_render)[..., 3].mean() < 0.2 * stored_render[..., 3].mean()

    portrait.l2r.highlights = 0.5
    assert bpy.ops.l2r.bake() == {"FINISHED"}
    portrait.l2r.highlights = COMMON_SETTINGS["highlights"]
    bake_directory = Path(bpy.path.abspath(get_plane_image(portrait).filepath)).parent
    assert bake_directory != stored_index.parent and bake_directory.parent == stored_index.parent.parent
    assert list(json.loads((bake_directory / "take.json").read_text())["frames"]) == ["1", "2", "3"]
    assert all(read_image(bake_directory / f"frame_{frame:04}.exr")[..., 3].max() > 0.99 for frame in FRAMES)

    bpy.ops.wm.save_mainfile()
    bpy.ops.wm.revert_mainfile()
    assert_stored_settings(bpy.data.objects["Baked"], release)
    assert stored_files.items() <= read_bake_files(project_directory).items()
