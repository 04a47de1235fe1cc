"""Fingerprints: digests of the scene data that affects lighting, used as cache keys and to detect stale frames.

They identify files by content, and exclude object names, paths and addresses, so a moved or copied project gives the
same ones on any computer.
"""

import zlib
from array import array
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import bpy
from mathutils import Vector

from ..datablocks.colour_spaces import get_working_space_matrix
from ..datablocks.parts import is_part
from .digests import compute_digest, round_values
from .geometry_checksums import compute_attribute_checksums, compute_mesh_checksums
from .image_checksums import compute_image_checksums, compute_path_checksums
from .light_transport_objects import IGNORED_OBJECT_TYPES, collect_light_transport_objects

Value = TypeVar("Value")

_MAX_INSTANCE_COUNT = 2000  # further instances, such as grass, are fingerprinted in bulk
_SAMPLE_POINT = Vector((0.618, 1.414, 2.718))  # in general position, so that any change of a transform moves it
_VISIBILITY_PROPERTY_NAMES = "visible_diffuse", "visible_shadow"
_SURFACE_PROPERTY_NAMES = "visible_glossy", "visible_transmission", "visible_volume_scatter", "pass_index"
_VOLUME_TIMING_PROPERTY_NAMES = "frame_start", "frame_duration", "frame_offset", "sequence_mode"
_SCALAR_PROPERTY_TYPES = "BOOLEAN", "INT", "FLOAT", "ENUM"
_IGNORED_PROPERTY_NAMES = frozenset(
    {"rna_type", "node_tree", "use_nodes", "animation_data", "select", "frame_current", "interface", "panel_states"}
)


class FingerprintCache:
    """Computes fingerprints, and memoises them per data-block unless they depend on animation.

    Use an instance only while the user cannot edit the scene, or call `invalidate_datablocks` after every edit.
    """

    def __init__(self) -> None:
        self._values_by_session_uid: dict[int, dict[object, Any]] = {}
        self._geometry_checksums: dict[int, object] = {}  # by address, within one `fingerprint_scene` call
        self._frame = 0
        self._depends_on_animation = False  # of the `read_cached` call in progress

    def invalidate_datablocks(self, session_uids: Iterable[int]) -> None:
        """Drop the cached values of the given data-blocks."""
        for session_uid in session_uids:
            self._values_by_session_uid.pop(session_uid, None)

    def read_cached(self, datablock: Any, read_value: Callable[[Any], Value]) -> Value:
        """Return `read_value(datablock)`, which is cached unless the call encounters animation."""
        cached_values = self._values_by_session_uid.setdefault(datablock.original.session_uid, {})
        cache_key = getattr(read_value, "__func__", read_value)
        if cache_key in cached_values:
            value: Value = cached_values[cache_key]
            return value
        caller_depends_on_animation = self._depends_on_animation
        self._depends_on_animation = getattr(datablock, "animation_data", None) is not None
        value = read_value(datablock)
        if not self._depends_on_animation:
            cached_values[cache_key] = value
        self._depends_on_animation |= caller_depends_on_animation
        return value

    def fingerprint_world(self, world: Any, frame: int) -> str:
        """Return the fingerprint of an evaluated world at `frame`, or "" if `world` is None."""
        self._frame = frame
        return _include_working_space(self.read_cached(world, self._fingerprint_shader)) if world else ""

    def fingerprint_scene(self, scene: Any) -> str | None:
        """Return the fingerprint of the world and the objects at the current frame; None if no object affects light."""
        view_layers_by_object = collect_light_transport_objects(scene)
        self._frame = scene.frame_current
        fingerprints = []
        for view_layer in set(view_layers_by_object.values()):
            view_layer.update()
            self._geometry_checksums.clear()
            depsgraph = view_layer.depsgraph
            originals = [original for original, layer in view_layers_by_object.items() if layer == view_layer]
            for evaluated in [original.evaluated_get(depsgraph) for original in originals]:
                if not evaluated.hide_render:
                    fingerprints.append(self._fingerprint_object(evaluated, evaluated.matrix_world))
            instances = (
                instance
                for instance in depsgraph.object_instances
                if instance.is_instance and instance.parent.original in view_layers_by_object
            )
            for instance in islice(instances, _MAX_INSTANCE_COUNT):
                if not (is_part(instance.object) or instance.object.type in IGNORED_OBJECT_TYPES):
                    fingerprints.append(self._fingerprint_object(instance.object, instance.matrix_world))
            fingerprints += self._fingerprint_scatter(instances)
        if not fingerprints:
            return None
        evaluated_world = scene.world and scene.world.evaluated_get(depsgraph)
        world_fingerprint = self.fingerprint_world(evaluated_world, self._frame)
        return _include_working_space(compute_digest(world_fingerprint, sorted(fingerprints)))

    def _fingerprint_scatter(self, instances: Iterable[Any]) -> list[str]:
        """Return one fingerprint for every distinct object data among `instances`, with all their transforms."""
        fingerprints_by_data: dict[Any, tuple[str, array[float]]] = {}
        for instance in instances:
            if (key := instance.object.data) not in fingerprints_by_data:
                is_ignored = is_part(instance.object) or instance.object.type in IGNORED_OBJECT_TYPES
                fingerprint = "" if is_ignored else self._fingerprint_object(instance.object, instance.matrix_world)
                fingerprints_by_data[key] = fingerprint, array("f")
            fingerprints_by_data[key][1].extend(instance.matrix_world @ _SAMPLE_POINT)
        return [compute_digest(first, zlib.crc32(points)) for first, points in fingerprints_by_data.values() if first]

    def _fingerprint_object(self, scene_object: Any, object_to_scene: Any) -> str:
        # Blender does not evaluate the animation of an object that is disabled in viewports, so any frame may differ.
        has_unevaluated_animation = not scene_object.is_evaluated and any(
            owner and owner.animation_data for owner in (scene_object, scene_object.parent)
        )
        object_data = self._fingerprint_object_data(scene_object)
        materials = [
            slot.material and self.read_cached(slot.material, self._fingerprint_shader)
            for slot in scene_object.material_slots
        ]
        settings = [getattr(scene_object, name) for name in _VISIBILITY_PROPERTY_NAMES], scene_object.color[:]
        frame = self._frame if has_unevaluated_animation else None
        return compute_digest(round_values(object_to_scene), object_data, materials, settings, frame)

    def _fingerprint_object_data(self, scene_object: Any) -> Any:
        if scene_object.type == "LIGHT":
            return self.read_cached(scene_object.data, self._fingerprint_shader)
        surface_settings = [getattr(scene_object, name) for name in _SURFACE_PROPERTY_NAMES]
        # Attribute nodes read custom properties.
        custom_properties = {
            name: self._serialise_value(value)
            for name, value in sorted(scene_object.items())
            if isinstance(value, (int, float)) or hasattr(value, "typecode")
        }
        modifiers = [self._serialise_modifier(modifier) for modifier in scene_object.modifiers]
        return self._fingerprint_geometry(scene_object), surface_settings, custom_properties, modifiers

    def _fingerprint_geometry(self, scene_object: Any) -> object:
        geometry, original = scene_object.data, scene_object.original
        if scene_object.type in ("POINTCLOUD", "CURVES"):
            return round_values(scene_object.bound_box), self._read_evaluated(geometry, compute_attribute_checksums)
        if scene_object.type == "VOLUME":
            timing = geometry.is_sequence and [getattr(geometry, name) for name in _VOLUME_TIMING_PROPERTY_NAMES]
            files = self.read_cached(original.data, _compute_volume_checksums) if original.type == "VOLUME" else None
            return round_values(scene_object.bound_box), files, timing and (timing, self._frame)
        if scene_object.type != "MESH":  # the mesh of a curve or a text is among the instances
            return round_values(scene_object.bound_box)
        if original.type == "MESH" and original.data.is_editmode and not len(geometry.vertices):  # wraps a BMesh
            try:
                return compute_mesh_checksums(scene_object.to_mesh())
            finally:
                scene_object.to_mesh_clear()
        can_deform = len(scene_object.modifiers) or original.type != "MESH" or original.data.shape_keys
        if can_deform or scene_object.mode == "EDIT":
            return self._read_evaluated(geometry, compute_mesh_checksums)
        return self.read_cached(geometry, compute_mesh_checksums)

    def _read_evaluated(self, geometry: Any, compute_checksums: Callable[[Any], object]) -> object:
        """Return the checksums of geometry that can change on every frame, once for all its instances."""
        if (address := geometry.as_pointer()) not in self._geometry_checksums:
            self._geometry_checksums[address] = compute_checksums(geometry)
        return self._geometry_checksums[address]

    def _serialise_modifier(self, modifier: Any) -> object:
        """Return what the viewport's evaluated geometry does not reveal about the modifier's effect on a render."""
        if not modifier.show_render:
            return None
        if modifier.type == "FLUID" and modifier.fluid_type == "DOMAIN":
            cache_directory = _resolve_path(modifier.domain_settings.cache_directory, modifier.id_data)
            cache_paths = sorted(cache_directory.glob(f"*/*_{self._frame:04}.*"))
            return self._frame, list(map(compute_path_checksums, cache_paths))
        if modifier.show_viewport:
            return getattr(modifier, "render_levels", 0)
        return [
            self._serialise_value(getattr(modifier, definition.identifier))
            for definition in modifier.bl_rna.properties
            if definition.type in _SCALAR_PROPERTY_TYPES
            and definition.identifier not in bpy.types.Modifier.bl_rna.properties
        ]

    def _fingerprint_shader(self, datablock: Any) -> str:
        """Fingerprint a world, a material or a light."""
        tree = datablock.node_tree if bpy.app.version >= (5, 0) or datablock.use_nodes else None
        if isinstance(datablock, bpy.types.Light):
            settings = self._serialise_properties(datablock, bpy.types.ID)
        elif tree and isinstance(datablock, bpy.types.Material):
            settings = datablock.displacement_method, datablock.pass_index
        elif tree:
            settings = None
        else:
            settings = (datablock.color if isinstance(datablock, bpy.types.World) else datablock.diffuse_color)[:]
        return compute_digest(settings, tree and self._fingerprint_node_tree(tree))

    def _fingerprint_node_tree(self, tree: Any) -> str:
        self._depends_on_animation |= tree.animation_data is not None
        links = [
            (link.from_node.name, link.from_socket.identifier, link.to_node.name, link.to_socket.identifier)
            for link in tree.links
            if not link.is_muted
        ]
        linked_node_names = {name for link in links for name in link[::2]}
        nodes = sorted(self._fingerprint_node(node) for node in tree.nodes if node.name in linked_node_names)
        return compute_digest(sorted(links), nodes)

    def _fingerprint_node(self, node: Any) -> str:
        default_values = [getattr(socket, "default_value", None) for socket in (*node.inputs, *node.outputs)]
        group = self._fingerprint_node_tree(node.node_tree) if getattr(node, "node_tree", None) else None
        settings = self._serialise_properties(node, bpy.types.Node)
        return compute_digest(node.name, node.mute, settings, list(map(self._serialise_value, default_values)), group)

    def _serialise_properties(self, struct: Any, base_type: Any = None) -> Any:
        """Return the values of the built-in properties of `struct`, except those inherited from `base_type`."""
        inherited = base_type.bl_rna.properties if base_type else ()
        definitions = (definition for definition in struct.bl_rna.properties if not definition.is_runtime)
        return [
            self._serialise_property(struct, definition)
            for definition in definitions
            if definition.identifier not in inherited and definition.identifier not in _IGNORED_PROPERTY_NAMES
        ]

    def _serialise_property(self, struct: Any, definition: Any) -> Any:
        value = getattr(struct, definition.identifier)
        if definition.type == "STRING" and definition.subtype == "FILE_PATH" and value:  # an IES profile or a script
            return compute_path_checksums(_resolve_path(value, struct.id_data))
        return self._serialise_value(value)

    def _serialise_value(self, value: Any) -> Any:
        """Convert an RNA value to built-in types with a reproducible `repr`."""
        if value is None or isinstance(value, (int, float, str)):
            return value
        if isinstance(value, bpy.types.Image):
            return self._serialise_image(value.original)
        if isinstance(value, bpy.types.Object):
            self._depends_on_animation = True
            return round_values(value.matrix_world)
        if isinstance(value, bpy.types.Text):
            self._depends_on_animation = True  # editing a text causes no depsgraph update
            return value.as_string()
        if isinstance(value, bpy.types.ID):
            return value.name
        if isinstance(value, set):
            return sorted(value)
        if isinstance(value, bpy.types.bpy_struct):
            return self._serialise_properties(value)
        return list(map(self._serialise_value, value))

    def _serialise_image(self, image: Any) -> Any:
        is_animated = image.source in ("SEQUENCE", "MOVIE")
        self._depends_on_animation |= is_animated
        checksums = self.read_cached(image, compute_image_checksums)
        return checksums, image.colorspace_settings.name, image.alpha_mode, is_animated and self._frame


def _include_working_space(fingerprint: str) -> str:
    """Equal colour values are another light in another working space, whose change causes no depsgraph update."""
    return compute_digest(fingerprint, matrix) if (matrix := get_working_space_matrix()) else fingerprint


def _compute_volume_checksums(volume: Any) -> object:
    return volume.filepath and compute_path_checksums(_resolve_path(volume.filepath, volume), volume.is_sequence)


def _resolve_path(blender_path: str, owner: Any) -> Path:
    return Path(bpy.path.abspath(blender_path, library=owner.original.library))
