"""Light probes: Cycles renders of the incident light, made by a second Blender from a snapshot of the scene."""

import json
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bpy

from ..datablocks.colour_spaces import get_working_space_matrix
from ..datablocks.images import get_image_path, read_flat_pixels
from ..protocol import Payload
from ..utils.errors import UserError, require_value
from ..utils.lazy_numpy import np
from ..utils.state import get_state
from ..utils.steps import Step, Steps
from .file_colours import create_matrix_fields
from .light_transport_objects import collect_light_transport_objects
from .probe_process import ProbeProcess


@dataclass(frozen=True)
class ProbeRequest:
    """One light probe to render: of the world alone, or of the scene at a head's position."""

    key: str  # a fingerprint of everything that affects the probe; empty if it was not computed
    head: tuple[float, ...] | None = None  # X, Y, Z and radius in scene space; None for the world alone


class SceneSnapshot:
    """A copy of the world, and optionally of the objects, in a temporary directory that is deleted with this object.

    A `frozen` snapshot ignores animation, so it keeps the current values, including edits that have no keyframe yet.
    """

    def __init__(self, scene: Any, with_objects: bool, frozen: bool) -> None:
        objects = list(collect_light_transport_objects(scene)) if with_objects else []
        _check_world_images(scene.world)
        object_shaders = (*bpy.data.materials, *bpy.data.lights) if objects else ()
        unsaved_images = _find_unsaved_images([scene.world, *object_shaders])
        self._colour_fields = create_matrix_fields(get_working_space_matrix())  # the snapshot stores the working space
        for scene_object in objects:
            if scene_object.mode == "EDIT":
                scene_object.update_from_editmode()
        try:
            self._directory = Path(tempfile.mkdtemp(dir=bpy.app.tempdir))
            weakref.finalize(self, shutil.rmtree, self._directory, ignore_errors=True)
            self._write_files(scene, objects, unsaved_images, frozen)
        except (OSError, RuntimeError) as error:
            raise UserError(f"Cannot measure the light ({error}); check Blender's temporary directory.") from error

    def render_probe(self, probe: ProbeRequest, frame: int, step: Step) -> Steps[Payload]:
        """Render `probe` at `frame`, and return the payload of the backend's `light` or `surroundings` request."""
        request_fields = {"directory": str(self._directory), "frame": frame, "head": probe.head}
        response = yield from get_state(ProbeProcess).request_probe(request_fields, step)
        fields = {"name": "the world", "suffix": ".exr", "radii": response.fields["radii"]}
        return fields | self._colour_fields, response.arrays

    def _write_files(self, scene: Any, objects: list[Any], unsaved_images: list[Any], frozen: bool) -> None:
        datablocks = set(filter(None, [scene.world, *objects]))
        blend_path = self._directory / "scene.blend"
        bpy.data.libraries.write(str(blend_path), datablocks, path_remap="ABSOLUTE", fake_user=True)
        for index, image in enumerate(unsaved_images):
            width, height = image.size
            np.save(self._directory / f"image{index}.npy", read_flat_pixels(image).reshape(height, width, -1))
        settings = {
            "world": scene.world and scene.world.name_full,
            "objects": [scene_object.name_full for scene_object in objects],
            "fps": [scene.render.fps, scene.render.fps_base],
            "unsaved_images": [image.name_full for image in unsaved_images],
            "frozen": frozen,
            "use_scripts": _is_script_execution_allowed(),
        }
        (self._directory / "scene.json").write_text(json.dumps(settings))


def _is_script_execution_allowed() -> bool:
    """Return whether this Blender runs the file's Python drivers."""
    return require_value(bpy.context.preferences).filepaths.use_scripts_auto_execute and not bpy.app.autoexec_fail


def _check_world_images(world: Any) -> None:
    """Reject a missing file, which renders as magenta."""
    for image in _find_linked_images([world]):
        path = get_image_path(image)
        if not (image.is_dirty or image.source == "GENERATED" or image.packed_file or path.is_file()):
            raise UserError(f"The world's image '{image.name}' is missing ({path}); open it again.")


def _find_unsaved_images(shaders: list[Any]) -> list[Any]:
    """Return the single images of `shaders` whose pixels a .blend would lack."""
    dirty_images = {image for image in bpy.data.images if image.is_dirty and image.source in ("FILE", "GENERATED")}
    return list(dirty_images & _find_linked_images(shaders)) if dirty_images else []


def _find_linked_images(shaders: list[Any]) -> set[Any]:
    """Return the images of the connected nodes of worlds, materials and lights. A shader may be None."""
    trees = {tree for shader in shaders for tree in _walk_node_trees(shader and shader.node_tree)}
    return {link.from_node.image for tree in trees for link in tree.links if getattr(link.from_node, "image", None)}


def _walk_node_trees(tree: Any) -> Iterator[Any]:
    if tree:
        yield tree
        for group_tree in {node.node_tree for node in tree.nodes if node.type == "GROUP"}:
            yield from _walk_node_trees(group_tree)
