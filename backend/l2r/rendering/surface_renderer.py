"""The renderer's entry point: lighting a textured surface, and drawing its passes from any camera."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product

import numpy as np
import torch
from torch import Tensor

from ..imaging.tensor_maps import normalise_vectors
from ..scene.bust import Bust, Textures
from ..scene.camera import Camera, Window
from ..scene.look import Look
from ..scene.render_request import RenderRequest
from . import export
from .illumination import Illumination
from .mesh_drawing import RenderTarget
from .novel_view import NovelView
from .photo_texture import compute_native_size
from .shading import apply_lighting
from .textured_surface import TexturedSurface
from .view import View

# The range of views, from the photo's, in which a surface reconstructed from one photo is plausible.
MAX_YAW_DEGREES = 45.0
MAX_PITCH_DEGREES = 20.0

_BOUNDS_VERTEX_STRIDE = 3
_BOUNDS_YAW_COUNT = 5
_BOUNDS_MIN_DISTANCE_METRES = 0.7
_BOUNDS_MIN_DISTANCE_RADII = 1.5  # of the person; a nearer camera would magnify a hand or a foot without limit
_BOUNDS_MARGIN_METRES = 0.01
_IDENTITY_LIGHTING = 1, 1, 1, 0, 0, 0
_MATERIAL_CHANNEL_COUNT = 7

RenderOutput = tuple[Tensor, Callable[[], Tensor]]
"""Linear RGBA [height, width, 4] with straight alpha, and a function that draws normals and depth in that shape."""


class SurfaceRenderer:
    """Renders one surface. Shadows are cached while only the camera moves.

    Lighting and drawing are separate steps, so that an engine can alter the lighting map between them:

        lighting = renderer.compute_lighting(request)
        rgba, draw_geometry = renderer.draw_frame(request, lighting)
    """

    def __init__(self, surface: TexturedSurface) -> None:
        self.surface = surface
        self._illumination: Illumination | None = None

    def compute_lighting(self, request: RenderRequest) -> Tensor:
        """Return the front's lighting map [6, height, width] on the grid: the factor on albedo, then the specular."""
        view = self._create_view(request.camera)
        return self._get_illumination(request).shade_layer(self.surface.front_layer, view, request.look)

    def draw_frame(self, request: RenderRequest, lighting: Tensor) -> RenderOutput:
        """Draw the surface under the front's `lighting`, to which the request's look is applied in place."""
        look = request.look
        lighting = _apply_look(lighting, self.surface.photo_lighting, look)
        if request.camera == Camera():
            return self.draw_photo_view(lighting), self._draw_photo_view_geometry
        novel_view = self._create_novel_view(request.camera)
        identity_lighting = lighting.new_tensor(_IDENTITY_LIGHTING)[:, None, None]
        illumination = self._get_illumination(request)
        hidden_lighting = (
            _apply_look(illumination.shade_layer(layer, novel_view.view, look), identity_lighting, look)
            for layer in novel_view.hidden_layers
        )
        rgba = novel_view.draw_colour(lighting, *hidden_lighting)
        return rgba, lambda: novel_view.draw_geometry().masked_fill_(rgba[..., 3:] <= 0, 0)

    def draw_material(self, request: RenderRequest, lighting: Tensor) -> Tensor:
        """Return [height, width, 7]: albedo, specular radiance and roughness. `lighting` is as for `draw_frame`."""
        specular = _apply_look(lighting, self.surface.photo_lighting, request.look)[3:]
        roughness = self.surface.front_layer.material.roughness
        if request.camera == Camera():
            maps = torch.cat([specular, roughness])[:, *self.surface.grid.slices]
            return self.surface.texture.shade_photo_view(
                maps, lambda upsampled_maps, rgba: torch.cat([rgba[:3], upsampled_maps]), _MATERIAL_CHANNEL_COUNT
            )
        novel_view = self._create_novel_view(request.camera)
        hidden_passes = (
            _build_pass_lighting(torch.zeros_like(layer.material.albedo), layer.material.roughness)
            for layer in novel_view.hidden_layers
        )
        material = specular.new_empty(*novel_view.target.size[::-1], _MATERIAL_CHANNEL_COUNT)
        for channels, *lighting_maps in zip(
            material.split(3, -1), _build_pass_lighting(specular, roughness), *hidden_passes, strict=True
        ):
            channels.copy_(novel_view.draw_colour(*lighting_maps)[..., : channels.shape[-1]])
        return material

    def draw_photo_view(self, lighting: Tensor) -> Tensor:
        """Return RGBA [height, width, 4] under the front's `lighting`, aligned with the photo pixel for pixel."""

        def shade_colour(upsampled_lighting: Tensor, rgba: Tensor) -> Tensor:
            return torch.cat([apply_lighting(upsampled_lighting, rgba[:3]), rgba[3:]])

        return self.surface.texture.shade_photo_view(lighting[:, *self.surface.grid.slices], shade_colour)

    def compute_bounds(self, max_yaw: float, max_pitch: float) -> Window:
        """Return a window that contains the person from every view within these limits, in degrees.

        Where the photo crops the person, the window ends at the photo's edge.
        """
        surface = self.surface
        vertices = torch.cat([mesh.vertices[::_BOUNDS_VERTEX_STRIDE] for mesh in surface.meshes])
        yaws, pitches = np.linspace(-1, 1, _BOUNDS_YAW_COUNT) * max_yaw, (-max_pitch, 0, max_pitch)
        min_distance = max(_BOUNDS_MIN_DISTANCE_METRES, _BOUNDS_MIN_DISTANCE_RADII * float(vertices.norm(dim=1).max()))
        cameras = (Camera(*pose) for pose in product(yaws, pitches, (min_distance, np.inf)))
        views = (View.from_camera(camera, surface.device) for camera in cameras)
        projected = torch.cat([torch.stack(view.project_points(vertices)[:2]) for view in views], 1)
        left, bottom = (projected.amin(1) - _BOUNDS_MARGIN_METRES).tolist()
        right, top = (projected.amax(1) + _BOUNDS_MARGIN_METRES).tolist()
        top_padding, bottom_padding, left_padding, right_padding = surface.grid.padding
        cutout_window = surface.grid.cutout_window
        return Window(
            cutout_window.left if left_padding else left,
            cutout_window.right if right_padding else right,
            cutout_window.bottom if bottom_padding else bottom,
            cutout_window.top if top_padding else top,
        )

    def export_textures(self) -> Textures:
        """Return the maps of the front, over the person's bounding box."""
        return export.export_textures(self.surface)

    def export_bust(self, textured: bool) -> Bust:
        """Return the closed solid in portrait space. Unless `textured`, it is coarser and has no atlas."""
        return export.export_bust(self.surface, textured)

    def _get_illumination(self, request: RenderRequest) -> Illumination:
        if not self._illumination or not self._illumination.matches_light(request.light, request.look):
            self._illumination = Illumination(request.light, request.look, self.surface.device)
        return self._illumination

    def _create_view(self, camera: Camera) -> View:
        return View.from_camera(replace(camera, distance=camera.distance or self.surface.distance), self.surface.device)

    def _create_novel_view(self, camera: Camera) -> NovelView:
        texture = self.surface.texture
        window = camera.window or texture.photo_window
        size = camera.size or compute_native_size(window, texture.photo_window, texture.photo_size[0])
        return NovelView(self.surface, self._create_view(camera), RenderTarget(window, size, channel_count=4))

    def _draw_photo_view_geometry(self) -> Tensor:
        def shade_geometry(upsampled_geometry: Tensor, _rgba: Tensor) -> Tensor:
            return torch.cat([normalise_vectors(upsampled_geometry[:3]), upsampled_geometry[3:]])

        surface, front = self.surface, self.surface.front_layer.height_field
        geometry = torch.cat([front.normals, surface.distance - front.points[2:]])
        return surface.texture.shade_photo_view(geometry[:, *surface.grid.slices], shade_geometry)


def _build_pass_lighting(specular: Tensor, roughness: Tensor) -> list[Tensor]:
    """Return the three lighting maps under which a layer shows only its albedo, `specular` and `roughness`."""
    ones, zeros = torch.ones_like(specular), torch.zeros_like(specular)
    return [torch.cat([ones, zeros]), torch.cat([zeros, specular]), torch.cat([zeros, roughness * ones])]


def _apply_look(lighting: Tensor, photo_lighting: Tensor, look: Look) -> Tensor:
    """Blend `lighting` towards `photo_lighting` and apply the exposure, in place."""
    if look.photo_light:
        lighting.lerp_(photo_lighting, look.photo_light)
    return lighting.mul_(2**look.exposure)
