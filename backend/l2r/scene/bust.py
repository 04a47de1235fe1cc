"""A portrait exported for another renderer: as texture maps, or as a closed, textured mesh."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from ..core.errors import OutputError
from ..core.types import Array, PathLike
from ..imaging.colour import linear_to_srgb_bytes
from ..io.files import write_all_atomically, write_atomically
from ..io.hdr import write_exr
from .camera import Window

TEXTURE_FILE_NAMES = "albedo.png", "normal.png", "roughness.png", "depth.exr", "alpha.png"


@dataclass(frozen=True, eq=False)
class Textures:
    """Float32 maps that cover `window` on the photo's image plane. They extend past the matte, to avoid fringes."""

    window: Window
    albedo: Array  # [height, width, 3], linear
    normals: Array  # [height, width, 3]: X right, Y up, Z towards the camera
    roughness: Array  # [height, width], in 0..1
    depth: Array  # [height, width]: metres behind the plane through the head's centre
    alpha: Array  # [height, width], in 0..1

    def save(self, directory: PathLike) -> None:
        """Write TEXTURE_FILE_NAMES into `directory`. The albedo is sRGB, and the normal map has green up (OpenGL)."""
        maps = linear_to_srgb_bytes(self.albedo), self.normals / 2 + 0.5, self.roughness, self.depth, self.alpha
        with write_all_atomically([Path(directory, name) for name in TEXTURE_FILE_NAMES]) as temporary_paths:
            for temporary_path, pixels in zip(temporary_paths, maps, strict=True):
                if temporary_path.suffix == ".exr":
                    write_exr(temporary_path, pixels[..., None], ["Y"])
                else:
                    _array_to_image(pixels).save(temporary_path, compress_level=1)


@dataclass(frozen=True, eq=False)
class Bust:
    """A triangle mesh in portrait space. Its texture atlas has the front on the left and the back on the right."""

    vertices: Array  # [vertices, 3], metres
    normals: Array  # [vertices, 3]
    triangles: Array  # [triangles, 3] vertex indices, anticlockwise from outside
    uvs: Array  # [triangles, 3, 2] in 0..1, with V up
    albedo: Array | None  # [height, width, 3], linear
    roughness: Array | None  # [height, width], in 0..1

    def encode_textures(self) -> dict[str, Image.Image]:
        """Return the 8-bit images "albedo" (sRGB) and "roughness", or an empty dictionary for an untextured bust."""
        if self.albedo is None or self.roughness is None:
            return {}
        return {
            "albedo": _array_to_image(linear_to_srgb_bytes(self.albedo)),
            "roughness": _array_to_image(self.roughness),
        }

    def save(self, path: PathLike) -> None:
        """Write binary glTF (.glb)."""
        # Slow to import. With lazy_loader.load, any scan of sys.modules, as in inspect.stack, would import it.
        import trimesh

        check_bust_format(Path(path))
        # glTF has one UV per vertex, so vertices are split at UV seams.
        corners = np.column_stack([self.triangles.ravel(), self.uvs.reshape(-1, 2)])
        unique_corners, corner_indices = np.unique(corners, axis=0, return_inverse=True)
        vertex_indices, uvs = unique_corners[:, 0].astype(int), unique_corners[:, 1:]
        vertices, normals = _z_up_to_y_up(self.vertices[vertex_indices]), _z_up_to_y_up(self.normals[vertex_indices])
        images = {name: image.convert("RGB") for name, image in self.encode_textures().items()}
        material = trimesh.visual.material.PBRMaterial(  # type: ignore[no-untyped-call]
            "Portrait",
            baseColorTexture=images.get("albedo"),
            metallicRoughnessTexture=images.get("roughness"),
            metallicFactor=0,
            roughnessFactor=1,
        )
        visual = trimesh.visual.TextureVisuals(uvs, material)  # type: ignore[no-untyped-call]
        triangles = corner_indices.reshape(-1, 3)
        mesh = trimesh.Trimesh(vertices, triangles, vertex_normals=normals, visual=visual, process=False)
        with write_atomically(Path(path)) as temporary_path:
            mesh.export(temporary_path, "glb", include_normals=True)


def check_bust_format(path: Path) -> None:
    """Raise OutputError unless `path` ends with .glb."""
    if path.suffix.lower() != ".glb":
        raise OutputError(f"Cannot save a bust as {path.name}; end the name with .glb, which is glTF in one file.")


def _z_up_to_y_up(vectors: Array) -> Array:
    """Rotate [count, 3] from portrait space to glTF's axes."""
    rotated: Array = vectors[:, [0, 2, 1]] * [1, 1, -1]
    return rotated


def _array_to_image(pixels: Array) -> Image.Image:
    """Convert uint8 values, or floats in 0..1, to an 8-bit image."""
    return Image.fromarray(pixels if pixels.dtype == np.uint8 else (pixels.clip(0, 1) * 255 + 0.5).astype(np.uint8))
