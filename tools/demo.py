"""Installs the extension into Blender's module, relights the sample photo, and renders an orbit in a 3D scene.

Run by `python3 dev.py demo`, which names the zip, the backend and the photo in the environment.
"""

import ctypes
import math
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from tqdm import tqdm

FRAME_COUNT = 16
WORLD_STRENGTH = 0.6
# A sphere on a pedestal at each side: x and y in metres, then the material's metallic and roughness values.
PROPS = (-0.55, 0.15, 0, 0.6), (0.62, 0.3, 1, 0.05)
PEDESTAL_RADIUS_METRES, PEDESTAL_Z_METRES = 0.1, -0.85
SPHERE_RADIUS_METRES, SPHERE_Z_METRES = 0.13, -0.22


def build_demo_scene(bpy: Any) -> None:
    scene = bpy.context.scene
    for default_object in list(scene.objects):
        bpy.data.objects.remove(default_object)
    nodes, links = scene.world.node_tree.nodes, scene.world.node_tree.links
    coordinates, mapping, sky = (nodes.new(f"ShaderNode{kind}") for kind in ("TexCoord", "Mapping", "TexEnvironment"))
    sky.image = bpy.data.images.load(
        str(Path(bpy.utils.system_resource("DATAFILES"), "studiolights/world/sunrise.exr"))
    )
    sky.image.pack()
    mapping.inputs["Rotation"].default_value[2] = math.radians(10)
    nodes["Background"].inputs["Strength"].default_value = WORLD_STRENGTH
    links.new(coordinates.outputs["Generated"], mapping.inputs["Vector"])
    links.new(mapping.outputs[0], sky.inputs["Vector"])
    links.new(sky.outputs["Color"], nodes["Background"].inputs["Color"])

    for x, y, metallic, roughness in PROPS:
        bpy.ops.mesh.primitive_cylinder_add(radius=PEDESTAL_RADIUS_METRES, depth=1, location=(x, y, PEDESTAL_Z_METRES))
        bpy.ops.mesh.primitive_uv_sphere_add(radius=SPHERE_RADIUS_METRES, location=(x, y, SPHERE_Z_METRES))
        bpy.ops.object.shade_smooth()
        material = bpy.context.object.active_material = bpy.data.materials.new("Ball")
        if material.node_tree is None:
            material.use_nodes = True
        inputs = material.node_tree.nodes["Principled BSDF"].inputs
        inputs["Metallic"].default_value, inputs["Roughness"].default_value = metallic, roughness

    scene.frame_start, scene.frame_end = 1, FRAME_COUNT
    scene.render.engine, scene.cycles.samples, scene.render.use_persistent_data = "CYCLES", 12, True
    scene.render.resolution_x, scene.render.resolution_y = 768, 432


def install_addon() -> Any:
    import bpy as blender

    bpy: Any = blender
    bpy.ops.extensions.package_install_files(
        filepath=os.environ["L2R_ZIP"], repo="user_default", enable_on_install=True
    )
    return bpy


@contextmanager
def redirect_native_output(log_path: Path) -> Iterator[None]:
    """Send standard output to `log_path` at the descriptor level, since Cycles does not print through Python."""
    sys.stdout.flush()
    terminal = os.dup(1)
    with log_path.open("wb") as log:
        os.dup2(log.fileno(), 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)
        os.dup2(terminal, 1)
        os.close(terminal)


def render_demo(output_directory: Path) -> None:
    bpy = install_addon()
    build_demo_scene(bpy)
    bpy.ops.wm.save_as_mainfile(filepath=str(output_directory / "demo.blend"))

    print(f"Relighting the photo in Blender {bpy.app.version_string}", file=sys.stderr)
    bpy.ops.l2r.add_portrait(filepath=os.environ["L2R_SAMPLE"])
    bpy.ops.object.camera_add(location=(0, -2, 0), rotation=(math.pi / 2, 0, 0))
    bpy.context.scene.camera = bpy.context.object
    bpy.ops.l2r.relight()
    print("Baking the orbit", file=sys.stderr)
    bpy.ops.l2r.add_orbit(degrees=20)
    bpy.ops.l2r.bake()

    bpy.context.scene.render.filepath = "//orbit_"
    bpy.ops.wm.save_mainfile()
    with tqdm(desc="Rendering", total=FRAME_COUNT, unit="frame") as progress:
        bpy.app.handlers.render_write.append(lambda *_: progress.update())
        bpy.ops.render.render(animation=True)
        bpy.app.handlers.render_write.pop()


def main(output_directory: Path) -> NoReturn:
    output_directory.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as settings, redirect_native_output(output_directory / "blender.log"):
        os.environ["BLENDER_USER_RESOURCES"] = settings  # keeps your own Blender's add-ons as they are
        render_demo(output_directory)
    print(f"The scene is {output_directory / 'demo.blend'}")
    print(f"The orbit is {output_directory / 'orbit_0001.png'} to orbit_{FRAME_COUNT:04}.png", flush=True)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Blender's module prints its memory statistics at exit
    raise SystemExit


if __name__ == "__main__":
    main(Path(sys.argv[1]))
