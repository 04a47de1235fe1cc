"""Reading the light of a world from its node tree.

A constant colour, or an Environment Texture with a Mapping node and a strength, is read directly. Any other world
requires a light probe.
"""

from dataclasses import dataclass
from typing import Any

import bpy
from mathutils import Euler, Matrix

from ..datablocks.colour_spaces import MatrixRows, convert_to_rec709, get_working_space_matrix
from ..protocol import Payload
from ..utils.errors import UserError
from ..utils.lazy_numpy import np
from ..utils.steps import Steps
from .digests import compute_digest
from .fingerprints import FingerprintCache
from .image_source import EnvironmentSource, ImageSource, read_image_source
from .light_probes import ProbeRequest
from .reference_source import ReferenceSource

_MIN_UNIFORM_SCALE_RATIO = 0.99  # smallest over largest scale component of a mapping


class ColourSource:
    """A constant linear colour that `rec709_matrix` converts to Rec. 709, sent as a 1 x 1 environment map."""

    def __init__(self, colour: Any, rec709_matrix: MatrixRows | None = None) -> None:
        self._rgb, self._rec709_matrix = tuple(colour)[:3], rec709_matrix
        self.key = compute_digest(self._rgb, *(rec709_matrix or ()))

    def load_payload(self) -> Steps[Payload]:
        """Return no fields, and "pixels" as float32 [1, 1, 3] in linear Rec. 709."""
        yield from ()
        pixels = np.array([[self._rgb]], np.float32)
        convert_to_rec709(pixels, self._rec709_matrix)
        return {}, {"pixels": pixels}


@dataclass(frozen=True)
class WorldLight:
    """An environment map's source with its orientation and strength, optionally blended with a second reference."""

    source: ImageSource | ColourSource | ProbeRequest | ReferenceSource
    scene_to_map: Any  # an orthogonal 3 x 3 matrix for directions
    strength: float
    second_source: ReferenceSource | None = None
    blend: float = 0  # the weight of `second_source`, 0..1


BLACK_WORLD_LIGHT = WorldLight(ColourSource((0, 0, 0)), Matrix.Identity(3), 0)


class _ProbeRequiredError(Exception):
    """The node tree contains a construct that only Cycles can evaluate."""


def read_world_light(world: bpy.types.World | None, fingerprints: FingerprintCache, frame: int | None) -> WorldLight:
    """Read `world`, which must be evaluated at `frame`. If `frame` is None, a probe request gets an empty key."""
    if world is None:
        raise UserError("The scene has no world; add one with an HDRI in the World properties.")
    try:
        return _read_node_tree(world, fingerprints)
    except _ProbeRequiredError:
        probe_key = "" if frame is None else fingerprints.fingerprint_world(world, frame)
        return WorldLight(ProbeRequest(probe_key), Matrix.Identity(3), 1)


def _read_node_tree(world: bpy.types.World, fingerprints: FingerprintCache) -> WorldLight:
    if world.node_tree is None or (bpy.app.version < (5, 0) and not world.use_nodes):
        return _create_uniform_light(world.color, 1)
    output_node: Any = world.node_tree.get_output_node("CYCLES")
    shader_socket = output_node and _find_source_socket(output_node.inputs["Surface"])
    if not shader_socket:
        raise UserError("Nothing is connected to the world's output; connect a Background node.")
    strength, colour_input = 1.0, output_node.inputs["Surface"]
    if shader_socket.node.type in ("BACKGROUND", "EMISSION"):
        strength = max(_evaluate_constant(shader_socket.node.inputs["Strength"]), 0)
        colour_input = shader_socket.node.inputs["Color"]
    colour_socket = _find_source_socket(colour_input)
    if not colour_socket or colour_socket.node.type != "TEX_ENVIRONMENT":
        return _create_uniform_light(_evaluate_constant(colour_input), strength)
    return _read_environment_texture(colour_socket.node, strength, fingerprints)


def _create_uniform_light(colour: Any, strength: float) -> WorldLight:
    return WorldLight(ColourSource(colour, get_working_space_matrix()), Matrix.Identity(3), strength)


def _read_environment_texture(node: Any, strength: float, fingerprints: FingerprintCache) -> WorldLight:
    if node.image is None:
        raise UserError("The world's Environment Texture has no image; open an HDRI in it.")
    if node.projection != "EQUIRECTANGULAR" or node.image.source in ("MOVIE", "SEQUENCE"):
        raise _ProbeRequiredError
    mapping = node.texture_mapping
    texture_matrix = _compute_mapping_matrix(mapping.vector_type, mapping.translation, mapping.rotation, mapping.scale)
    scene_to_map = texture_matrix @ _read_vector_transform(node.inputs["Vector"])
    return WorldLight(read_image_source(node.image.original, fingerprints, EnvironmentSource), scene_to_map, strength)


def _find_source_socket(input_socket: Any) -> Any:
    """Return the output socket that feeds `input_socket`, following reroutes and muted nodes, or None."""
    links = (link for link in input_socket.id_data.links if link.to_socket == input_socket)
    link = next((link for link in links if link.is_valid and not link.is_muted), None)
    if link is None:
        return None
    if link.from_node.type == "REROUTE":
        return _find_source_socket(link.from_node.inputs[0])
    if link.from_node.mute:
        bypasses = (bypass for bypass in link.from_node.internal_links if bypass.to_socket == link.from_socket)
        return next((_find_source_socket(bypass.from_socket) for bypass in bypasses), None)
    return link.from_socket


def _evaluate_constant(input_socket: Any) -> Any:
    """Return the value of an input that is unconnected or fed by Value, RGB and Combine XYZ nodes."""
    source = _find_source_socket(input_socket)
    if source is None:
        return input_socket.default_value
    if source.node.type == "COMBXYZ" and input_socket.type == "VECTOR":
        return [_evaluate_constant(component) for component in source.node.inputs]
    if source.node.type == "VALUE":
        return source.default_value if input_socket.type == "VALUE" else [source.default_value] * 3
    if source.node.type == "RGB" and input_socket.type != "VALUE":
        return source.default_value
    raise _ProbeRequiredError


def _read_vector_transform(input_socket: Any) -> Matrix:
    """Return the 3 x 3 product of the Mapping nodes between the view direction and `input_socket`."""
    source = _find_source_socket(input_socket)
    if source is None or (
        source.node.type == "TEX_COORD" and source.identifier in ("Generated", "Object") and not source.node.object
    ):
        return Matrix.Identity(3)
    node = source.node
    if node.type != "MAPPING":
        raise _ProbeRequiredError
    if _find_source_socket(node.inputs["Vector"]) is None:
        raise UserError("The world's Mapping node has no input; connect Texture Coordinate > Generated to it.")
    location, rotation, scale = map(_evaluate_constant, node.inputs[:][1:])
    matrix = _compute_mapping_matrix(node.vector_type, location, rotation, scale)
    return matrix @ _read_vector_transform(node.inputs["Vector"])


def _compute_mapping_matrix(vector_type: str, location: Any, rotation: Any, scale: Any) -> Matrix:
    """Return a mapping's orthogonal 3 x 3 matrix. A translation or a non-uniform scale requires a probe."""
    magnitudes = np.abs(scale)
    is_translated = vector_type in ("POINT", "TEXTURE") and np.any(location)
    if is_translated or magnitudes.min() <= _MIN_UNIFORM_SCALE_RATIO * magnitudes.max():
        raise _ProbeRequiredError
    matrix = Euler(rotation).to_matrix() @ Matrix.Diagonal(np.sign(scale).tolist())
    return matrix.transposed() if vector_type == "TEXTURE" else matrix
