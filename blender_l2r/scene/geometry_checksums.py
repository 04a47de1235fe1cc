"""Checksums of the geometry data that a render can depend on."""

import zlib
from types import MappingProxyType
from typing import Any

from ..utils.lazy_numpy import np

# By attribute type: the property that holds the values, its component count, and the dtype that Blender copies fastest.
_ATTRIBUTE_LAYOUTS = MappingProxyType(
    {
        "BOOLEAN": ("value", 1, "bool"),
        "BYTE_COLOR": ("color", 4, "float32"),
        "FLOAT": ("value", 1, "float32"),
        "FLOAT2": ("vector", 2, "float32"),
        "FLOAT4": ("vector", 4, "float32"),
        "FLOAT4X4": ("value", 16, "float32"),
        "FLOAT_COLOR": ("color", 4, "float32"),
        "FLOAT_VECTOR": ("vector", 3, "float32"),
        "INT": ("value", 1, "int32"),
        "INT8": ("value", 1, "int8"),
        "INT16_2D": ("value", 2, "int16"),
        "INT32_2D": ("value", 2, "int32"),
        "QUATERNION": ("value", 4, "float32"),
    }
)
_TOPOLOGY_ATTRIBUTE_NAME = ".corner_vert"  # the other internal attributes derive from it, or hold selection state
_CUSTOM_NORMAL_ATTRIBUTE_NAME = "custom_normal"  # in Blender 4.2, custom normals are not an attribute


def compute_attribute_checksums(geometry: Any) -> list[tuple[str, str, int]]:
    """Return the name, domain and CRC-32 of the attributes of a mesh, a point cloud or hair curves.

    An attribute that is zero everywhere is omitted: it renders like an absent one, and Edit Mode removes some.
    """
    checksums = []
    for attribute in geometry.attributes:
        is_rendered = not attribute.is_internal or attribute.name == _TOPOLOGY_ATTRIBUTE_NAME
        if is_rendered and attribute.data_type in _ATTRIBUTE_LAYOUTS:
            values = _read_values(attribute.data, *_ATTRIBUTE_LAYOUTS[attribute.data_type])
            if values.any():
                checksums.append((attribute.name, attribute.domain, zlib.crc32(values)))
    return sorted(checksums)


def compute_mesh_checksums(mesh: Any) -> list[object]:
    """Return values that change with the positions, faces, normals, material indices, UVs or any other attribute."""
    has_separate_normals = mesh.has_custom_normals and _CUSTOM_NORMAL_ATTRIBUTE_NAME not in mesh.attributes
    return [
        compute_attribute_checksums(mesh),
        zlib.crc32(_read_values(mesh.polygons, "loop_start", 1, "int32")),
        has_separate_normals and zlib.crc32(_read_values(mesh.corner_normals, "vector", 3, "float32")),
        [uv_layer.name for uv_layer in mesh.uv_layers if uv_layer.active_render],
        mesh.color_attributes.default_color_name,
        mesh.use_auto_texspace or (mesh.texspace_location[:], mesh.texspace_size[:]),
    ]


def _read_values(collection: Any, property_name: str, component_count: int, dtype: str) -> Any:
    values = np.zeros(len(collection) * component_count, dtype)
    collection.foreach_get(property_name, values)
    return values
