"""The passes and the compositor nodes that grade and write them."""

import bpy
import numpy as np
import pytest
from scene_helpers import project_to_pixel, render_frame, run_in_backend, set_world_hdri

PATH_PROPERTY_NAME = "directory" if bpy.app.version >= (5, 0) else "base_path"
READ_PIXEL_CHANNELS = """
import OpenImageIO as oiio
x, y, channels = int(sys.argv[2]), int(sys.argv[3]), {}
for index in range(oiio.ImageBuf(sys.argv[1]).nsubimages):
    image = oiio.ImageBuf(sys.argv[1], index, 0)
    channels |= dict(zip(image.spec().channelnames, image.getpixel(x, y)))
print(json.dumps(channels))
"""


def test_compositor_grades_and_writes_passes(scene, portrait, tmp_path):
    set_world_hdri(rotation_degrees=60)
    bpy.ops.l2r.relight()
    uncomposited = render_frame()
    bpy.ops.l2r.set_up_compositor()
    bpy.ops.l2r.set_up_compositor()
    bpy.ops.l2r.bake()
    assert np.abs(render_frame() - uncomposited).mean() < 0.004
    tree = scene.compositing_node_group if bpy.app.version >= (5, 0) else scene.node_tree
    assert sum(node.type == "OUTPUT_FILE" for node in tree.nodes) == 1

    scene.render.filepath, scene.frame_end = str(tmp_path / "shot_"), 1
    bpy.ops.render.render(animation=True)
    (passes_path,) = tmp_path.glob("shot_passes_*.exr")
    channels = run_in_backend(READ_PIXEL_CHANNELS, passes_path, *project_to_pixel((0, -0.09, 0.04)).astype(int))
    matte, depth = (
        next(value for name, value in channels.items() if name.startswith(layer))
        for layer in ("L2R Matte", "L2R Depth")
    )
    assert matte == pytest.approx(1, abs=0.01)
    assert depth == pytest.approx(1.11, abs=0.03)
    assert channels["L2R Diffuse.R"] + channels["L2R Specular.R"] == pytest.approx(channels["Image.R"], rel=0.02)
    assert channels["L2R Albedo.R"] > channels["L2R Albedo.B"] > 0.05
    assert channels["L2R Normal.B"] > 0.95

    for component in ("Diffuse", "Specular"):
        gain = [socket for socket in tree.nodes[f"L2R {component} Gain"].inputs if socket.type == "RGBA"][1]
        gain.default_value = 0.5, 0.5, 0.5, 1
    assert render_frame()[..., :3].mean() == pytest.approx(uncomposited[..., :3].mean() / 2, rel=0.03)


def render_and_list_passes(output_path, root_directory, animation=True):
    """Render as `blender -b -o output_path` does, and return the passes files below `root_directory`."""
    scene = bpy.context.scene
    scene.render.filepath, scene.frame_end = output_path, 1
    scene.render.resolution_percentage, scene.cycles.samples = 5, 1
    bpy.ops.render.render(animation=animation)
    return sorted(path.relative_to(root_directory).as_posix() for path in root_directory.rglob("*.exr"))


@pytest.fixture
def passes_node(addon, scene, tmp_path):
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "scene.blend"))
    scene.render.filepath = "//initial/"
    addon.builders.compositor.set_up_compositor(scene, bpy.context.view_layer)
    tree = scene.compositing_node_group if bpy.app.version >= (5, 0) else scene.node_tree
    return tree.nodes["L2R Passes"]


@pytest.mark.parametrize("is_from_release", [False, True])
def test_passes_follow_render_output(passes_node, is_from_release, tmp_path):
    if is_from_release:
        del passes_node["l2r_path"]
    expected = ["first/shot_passes_0001.exr", "passes_0001.exr", "second/v01_passes_.exr"]
    assert render_and_list_passes("//first/shot_", tmp_path) == expected[:1]
    assert render_and_list_passes("//", tmp_path, animation=False) == expected[:2]
    assert render_and_list_passes(str(tmp_path / "second" / "v##_"), tmp_path) == expected


def test_saved_file_has_current_passes_path(scene, passes_node):
    scene.render.filepath = "//final/"
    bpy.ops.wm.save_mainfile()
    assert getattr(passes_node, PATH_PROPERTY_NAME).startswith("//final/")


def test_passes_path_typed_by_user_is_kept(passes_node, tmp_path):
    setattr(passes_node, PATH_PROPERTY_NAME, getattr(passes_node, PATH_PROPERTY_NAME).replace("initial", "typed"))
    assert render_and_list_passes("//render/", tmp_path) == ["typed/passes_0001.exr"]
