"""Reconstructing a textured surface from a cutout: its shape, and its material without the photo's lighting."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from l2r_models.interpolation import smoothstep

from ..core.types import Array, ProgressCallback, ignore_progress
from ..imaging.colour import compute_luminance
from ..imaging.filters import scale_shape
from ..imaging.tensor_maps import array_to_map, resize_in_bands
from ..perception.cutout import Cutout
from ..perception.skin import segment_skin
from ..rendering.height_field import HeightField
from ..rendering.mesh import Mesh
from ..rendering.side_view import SideView
from ..rendering.surface_layer import SurfaceLayer
from ..rendering.textured_surface import Infill
from ..rendering.view import View
from ..scene.camera import Camera
from .appearance.albedo_scale import fit_skin_albedo, scale_albedo
from .appearance.colour_cast import measure_cues_on_grid
from .appearance.corneas import find_corneas
from .appearance.delighting import remove_lighting
from .appearance.infill import BACK_AXIS_SIGNS, synthesise_infill
from .appearance.initial_estimate import InitialEstimate
from .appearance.materials import estimate_material, exclude_hair_from_skin
from .appearance.texture import build_photo_texture, compute_albedo_transfer
from .geometry import meshing
from .geometry.symmetry import add_mirror_uvs
from .side_view.builder import build_side_view

_GEOMETRY_PROGRESS, _DELIGHTING_PROGRESS = 0.55, 0.75
_INTERIOR_INSET_METRES = 0.001, 0.005  # between which a texel's colour becomes free of the background's
_TYPICAL_SKIN_LUMINANCE = 0.2
_BACK_RESOLUTION = 0.5  # relative to the grid's


class ReconstructedSurface:
    """A `TexturedSurface` from one photo. What only novel views need is built on first use.

    Besides the members of that protocol, it has the `relief`, the `front` height field with its `material`, the `skin`
    masks on the grid, and the `light_fit` of the photo.
    """

    def __init__(self, cutout: Cutout, device: torch.device, progress: ProgressCallback = ignore_progress) -> None:
        progress(_GEOMETRY_PROGRESS, "Fitting the head and body")
        estimate = InitialEstimate(cutout, device)
        self.device, self.distance, self.grid = device, estimate.distance, estimate.grid
        self.photo_view = View.from_camera(Camera(distance=self.distance), device)
        self._head, self._alpha, self._has_face = cutout.head, estimate.alpha, cutout.has_face
        self._side_views: dict[bool, SideView] = {}

        progress(_DELIGHTING_PROGRESS, "Removing the photo's light")
        grid, photo_mask, signed_rgb = self.grid, self.grid.compute_photo_mask(), self.grid.resample_image(cutout.rgb)
        rgb = signed_rgb.clip(0)  # colours outside Rec. 709 are clipped for the analysis, but not in the texture
        delighting = remove_lighting(estimate, rgb, cutout.light_fit.weights if cutout.light_fit else None, device)
        corneas, relative_albedo = find_corneas(
            delighting.albedo, estimate.face, estimate.occlusion, grid.texel_size, device
        )
        delighting = replace(delighting, albedo=relative_albedo)
        self.relief = relief = delighting.relief
        self.front = self._build_height_field(relief.front, relief.front_normals, grid.shape)

        # Materials are classified on an albedo in which the face has its predicted hue and a luminance of 1.
        skin_hue = (delighting.skin_colour / compute_luminance(delighting.skin_colour)).astype(np.float32)
        normalised_albedo = relative_albedo * skin_hue
        skin = segment_skin(
            normalised_albedo, self._alpha * photo_mask, estimate.face, grid.texel_size, estimate.visibility
        )
        self.skin = skin = exclude_hair_from_skin(skin, normalised_albedo, relief.skull_mask, grid)
        self._interior_mask = smoothstep(*_INTERIOR_INSET_METRES, relief.inset) * self._alpha
        if not skin.likelihood.any():  # the reference is a cloth or hair, which may be far darker than any face
            normalised_albedo *= min(float(compute_luminance(skin.compute_mean(rgb))) / _TYPICAL_SKIN_LUMINANCE, 1)
        material = estimate_material(normalised_albedo, skin, self._interior_mask, relief.inset, grid, corneas, device)

        if cutout.light_fit and cutout.has_face:
            self.light_fit = cutout.light_fit
        else:
            # Without a face, nothing confirms a colour cast.
            cues = measure_cues_on_grid(cutout, estimate, rgb, skin) if cutout.has_face else []
            fit = fit_skin_albedo(rgb, delighting, skin, cues, self.front, material, self.photo_view)
            if shared_fit := cutout.light_fit:  # its albedo may be that of skin which this frame does not show
                fit = replace(shared_fit, skin_albedo=fit.skin_albedo * shared_fit.white_balance)
            self.light_fit = fit
        black_level = delighting.black_level
        albedo = scale_albedo(relative_albedo, rgb + black_level, skin, material, self.light_fit, estimate)
        self.material = replace(material, albedo=array_to_map(albedo, device))
        self.front_layer = SurfaceLayer(torch.eye(3, device=device), self.front, self.material)

        # The albedo at the photo's resolution is (photo + offset) * gain, and `photo_lighting` is the inverse.
        gain, offset = compute_albedo_transfer(signed_rgb, albedo, black_level)
        self.photo_lighting = array_to_map(np.dstack([1 / gain, -offset]), device)
        self.texture = build_photo_texture(cutout, device)
        transfer = array_to_map(np.dstack([gain, offset])[grid.slices], device)
        for rows, upsampled_transfer in resize_in_bands(transfer, cutout.box.shape):
            self.texture.rgba[:3, rows].add_(upsampled_transfer[3:]).mul_(upsampled_transfer[:3])

    @cached_property
    def meshes(self) -> tuple[Mesh, Mesh]:
        """The closed solid, and the flat fringe around its silhouette that carries stray hair."""
        mesher = meshing.ReliefMesher(self.grid, self.relief, self.distance, self.device)
        solid = mesher.build_solid()
        if self._has_face:
            interior_mask = array_to_map(self._photo_interior_mask, self.device)
            solid = add_mirror_uvs(solid, self._head, self.grid, self.front, interior_mask)
        return solid, mesher.build_fringe(self._alpha)

    @cached_property
    def infill(self) -> Infill:
        """The material of the back, of grazing slopes and of the padding."""
        shape = scale_shape(self.grid.shape, _BACK_RESOLUTION)
        back = self._build_height_field(self.relief.back, self.relief.back_normals, shape, BACK_AXIS_SIGNS)
        return synthesise_infill(self.grid, self.material, self.skin, self._photo_interior_mask, back)

    def get_side_view(self, view: View) -> SideView | None:
        """Return the side of the head that faces `view`, or None if no face gives the position of the ear."""
        if not self._has_face:
            return None
        is_right = bool(view.axes[:, 2].cpu().numpy() @ self._head.rotation[:, 0] > 0)
        if is_right not in self._side_views:
            masks = np.dstack([self.skin.likelihood, self.skin.face, self._photo_interior_mask])
            photo_maps = torch.cat([self.material.albedo, array_to_map(masks, self.device)])
            self._side_views[is_right] = build_side_view(self.meshes[0], self._head, photo_maps, is_right)
        return self._side_views[is_right]

    def project_onto_front(self, points: Array) -> Array:
        """Move `points` [count, 3], in the axes of the photo's camera, along its rays onto the front."""
        window, (height, width) = self.grid.window, self.grid.shape
        positions = points[:, :2] / (1 - points[:, 2:] / self.distance)
        columns = ((positions[:, 0] - window.left) / window.width * width).astype(int).clip(0, width - 1)
        rows = ((window.top - positions[:, 1]) / window.height * height).astype(int).clip(0, height - 1)
        depth = self.relief.front[rows, columns][:, None]
        return np.hstack([positions * (1 - depth / self.distance), depth])

    def build_capped_solid(self, coarse: bool) -> Mesh:
        """Return the solid without the padding, closed where the photo crops the person."""
        return meshing.build_capped_solid(self.grid, self.relief, self.distance, self.device, coarse)

    def compute_grazing_mask(self) -> Array:
        """Return a mask [height, width] on the grid that is 1 where the photo shows the front edge-on."""
        return meshing.compute_grazing_mask(self.relief, self.grid.texel_size)

    @property
    def _photo_interior_mask(self) -> Array:
        """1 on the texels that lie well inside the matte, and not on the padding."""
        return np.asarray(self._interior_mask * self.grid.compute_photo_mask())

    def _build_height_field(
        self, depth: Array, normals: Array, shape: tuple[int, int], axis_signs: tuple[int, int, int] = (1, 1, 1)
    ) -> HeightField:
        points = self.grid.unproject_depth(depth, self.distance) * axis_signs
        return HeightField.from_arrays(points, normals * axis_signs, self.relief.inset, self.grid, shape, self.device)
