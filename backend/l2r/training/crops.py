"""Stage views as Lite2Relight's inputs: cropped and posed from their landmarks, exactly as a photo is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np
import torch
from cachetools import LRUCache, cached
from scipy import ndimage
from torch import Tensor
from tqdm import tqdm

from l2r_models.lite2relight.cameras import FOCAL_LENGTH, generate_rays, get_camera_pose, project_points

from ..core.errors import InputError
from ..core.types import Array
from ..engines.lite2relight.framing import CropFraming, crop_box, window_to_box
from ..engines.lite2relight.light_map import MEAN_RADIANCE
from ..io import model_files
from ..io.files import write_atomically
from ..io.photo import Photo
from ..scene.camera import Camera
from ..scene.light import Light
from ..stage.dataset import Subject, View, read_json
from ..stage.relighting import lamp_weights, relight
from .cutouts import extract_training_cutout

_POSE_CACHE_VERSION = 2
_VIEW_CACHE_BYTES = 4 << 30
_HEAD_CENTRE = (0.0, 0.08, -0.03)  # in EG3D's world space
# The signs by which a horizontal flip multiplies a camera: 16 entries of camera-to-world, then 9 intrinsics.
_CAMERA_MIRROR_SIGNS = torch.tensor([1, -1, -1, -1, *(-1, 1, 1, 1) * 2, *(1,) * 13])
# Faces are detected under a wrapped cosine lobe, from the front and above in camera space.
_DETECTION_LIGHT_DIRECTION, _DETECTION_LIGHT_WRAP, _DETECTION_LIGHT_IRRADIANCE = (0, 0.4, 0.9), 0.6, 6


@dataclass(frozen=True)
class CropPose:
    """The crop and the camera of one view; the field names are the keys of the pose cache."""

    box: list[float]  # left, top, right and bottom, in the view's pixels
    camera: list[float]  # EG3D's 25 camera parameters
    head_axes: list[list[float]]  # [3, 3] in stage space


@dataclass(frozen=True)
class Crop:
    """One view of a subject, optionally mirrored, that can be rendered under any light."""

    subject: Subject
    view_index: int
    pose: CropPose
    is_mirrored: bool = False

    def with_mirroring(self, is_mirrored: bool) -> "Crop":
        """Return a copy that is or is not flipped horizontally."""
        return replace(self, is_mirrored=is_mirrored)

    @property
    def camera(self) -> Tensor:
        return torch.tensor(self.pose.camera) * (_CAMERA_MIRROR_SIGNS if self.is_mirrored else 1)

    @property
    def head_axes(self) -> Array:
        return np.multiply(self.pose.head_axes, [-1 if self.is_mirrored else 1, 1, 1])

    def render_image(self, light: Light, size: int, gain: Array | float = 1.0) -> tuple[Tensor, Tensor]:
        """Return the 8-bit image [size, size, 3] and matte [size, size].

        A light with a mean radiance of 1 is exposed like the light map that the relighter receives.
        """
        view = _read_cached_view(self.subject, self.view_index)
        rgb = view.unpremultiply(relight(view.olat, lamp_weights(light, self.subject.lamps))) * gain * MEAN_RADIANCE
        image, matte = crop_box(rgb, view.matte, np.array(self.pose.box), size)
        return (image.flip(1), matte.flip(1)) if self.is_mirrored else (image, matte)

    def compute_ray_distances(self, size: int) -> Tensor:
        """Return the distance [size, size] along the rays of `camera` to the person in EG3D's units; 0 if unknown."""
        view, (left, top, right, bottom) = _read_cached_view(self.subject, self.view_index), self.pose.box
        if view.depth is None or view.camera.window is None or view.camera.distance is None:
            return torch.zeros(size, size)
        camera, centres = torch.tensor(self.pose.camera), (np.arange(size) + 0.5) / size
        rows, columns = top + centres * (bottom - top) - 0.5, left + centres * (right - left) - 0.5
        coordinates = np.meshgrid(rows, columns, indexing="ij")
        depth = torch.from_numpy(ndimage.map_coordinates(view.depth, coordinates, order=0))
        head_depth = project_points(camera, torch.tensor(_HEAD_CENTRE))[1]
        crop_width_metres = view.camera.window.width * (right - left) / len(view.depth)
        units_per_metre = head_depth / FOCAL_LENGTH / crop_width_metres
        axis_cosines = (generate_rays(camera, size)[1] @ get_camera_pose(camera)[0][:, 2]).view(size, size)
        distances = (head_depth + (depth - view.camera.distance) * units_per_metre) / axis_cosines * (depth > 0)
        return distances.flip(1) if self.is_mirrored else distances


def find_crops(subjects: Sequence[Subject]) -> list[list[Crop]]:
    """Return the views in which a face is detected, grouped by subject; subjects without one are omitted."""
    crops_by_subject = [
        [Crop(subject, index, pose) for index in range(len(subject.views)) if (pose := _load_pose(subject, index))]
        for subject in tqdm(subjects, "Finding faces", unit="subject", leave=False, disable=None)
    ]
    if not any(crops_by_subject):
        raise InputError("Found no face in any view of the data; render it larger or with a tighter --framing.")
    return [crops for crops in crops_by_subject if crops]


@cached(
    LRUCache(_VIEW_CACHE_BYTES, getsizeof=lambda view: view.olat.nbytes),
    key=lambda subject, view_index: (subject.directory, view_index, subject.views[view_index].crc32),
)
def _read_cached_view(subject: Subject, view_index: int) -> View:
    return subject.view(view_index)


def _load_pose(subject: Subject, view_index: int) -> CropPose | None:
    """Return a view's pose from the cache on disk, a list of one pose or none, estimating it on a miss."""
    record = subject.views[view_index]
    cache_directory = model_files.get_home_directory() / f"poses-{_POSE_CACHE_VERSION}"
    path = cache_directory / f"{record.crc32:08x}-{record.byte_count}.json"
    if not path.is_file():
        pose = _estimate_pose(_read_cached_view(subject, view_index), subject.lamps)
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(msgspec.json.encode([pose] if pose else []))
    return next(iter(read_json(path, list[CropPose], "delete it")), None)


def _estimate_pose(view: View, light_directions: Array) -> CropPose | None:
    cosines = light_directions @ view.camera.axes @ _DETECTION_LIGHT_DIRECTION
    lobe = np.maximum(cosines + _DETECTION_LIGHT_WRAP, 0)[:, None].repeat(3, 1)
    image = relight(view.olat, (_DETECTION_LIGHT_IRRADIANCE * lobe / lobe[:, 0].sum()).astype(np.float32))
    try:
        cutout = extract_training_cutout(Photo(view.unpremultiply(image), view.matte))
    except InputError:
        return None
    framing = CropFraming.from_cutout(cutout)
    box = window_to_box(cutout, framing.compute_window(Camera())) + np.tile(cutout.box[:2], 2)
    head_axes = view.camera.axes @ Camera().axes.T @ framing.head_axes
    return CropPose(box.tolist(), framing.to_network_camera(Camera()).tolist(), head_axes.tolist())
