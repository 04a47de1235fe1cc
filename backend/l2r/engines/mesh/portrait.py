"""The mesh engine, which reconstructs a textured surface and renders it."""

from collections.abc import Iterator

import torch

from ...core.types import ProgressCallback, ignore_progress
from ...io.photo import Photo
from ...perception.cutout import Cutout, extract_cutout
from ...perception.selection import Selection
from ...reconstruction.surface import ReconstructedSurface
from ...rendering.surface_renderer import MAX_PITCH_DEGREES, MAX_YAW_DEGREES, RenderOutput, SurfaceRenderer
from ...scene.camera import Camera
from ...scene.edit import Edit
from ...scene.render_request import RenderRequest
from ..common.cutout_portrait import CutoutPortrait

_DETECTION_PROGRESS = 0.1


class MeshPortrait(CutoutPortrait):
    """A portrait that is drawn entirely by its `SurfaceRenderer`."""

    engine = "mesh"
    max_yaw = MAX_YAW_DEGREES
    max_pitch = MAX_PITCH_DEGREES

    def __init__(self, cutout: Cutout, device: torch.device, progress: ProgressCallback = ignore_progress) -> None:
        super().__init__(cutout, device)
        self.surface = ReconstructedSurface(cutout, device, progress)
        self.renderer = SurfaceRenderer(self.surface)
        # The head model's eyelids are millimetres from the surface that is drawn.
        axes = Camera().axes
        self.eye_positions = self.surface.project_onto_front(self.eye_positions @ axes) @ axes.T

    @staticmethod
    def from_photo(
        photo: Photo, selection: Selection, device: torch.device, progress: ProgressCallback
    ) -> "MeshPortrait":
        """Lift the selected person from `photo`."""
        progress(_DETECTION_PROGRESS, "Finding the person")
        return MeshPortrait(extract_cutout(photo, selection, device), device, progress)

    def draw_frames(self, requests: list[RenderRequest], edits: list[Edit]) -> Iterator[RenderOutput]:
        self.reject_edits(edits)
        for request in requests:
            yield self.renderer.draw_frame(request, self.compute_lighting(request))
