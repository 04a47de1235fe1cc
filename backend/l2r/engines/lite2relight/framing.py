"""EG3D's face crop and camera, derived from our landmarks, and the crop's position in our views."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from PIL import Image
from scipy.spatial.transform import Rotation
from torch import Tensor

from l2r_models.lite2relight.cameras import (
    FACE_FIT_CAMERA_DISTANCE_DECIMETRES,
    FACE_FIT_ORIGIN,
    FOCAL_LENGTH,
    MEAN_TRANSLATION_DECIMETRES,
    build_camera,
    get_camera_pose,
    project_points,
)

from ...core.types import Array
from ...imaging.colour import linear_to_srgb_bytes
from ...perception.cutout import Cutout
from ...perception.detection.landmarks import LEFT_EYE, RIGHT_EYE, Face
from ...perception.head_fit import compute_mean_landmarks, fit_mean_face, load_head_model
from ...scene.camera import Camera, Window

# Eyes, nose tip and mouth corners of the mean face that EG3D's crops were aligned to, in decimetres. Each eye is the
# midpoint of its two corners.
_TEMPLATE = np.array(
    [
        [-0.31149, 0.29036, 0.13378],
        [0.30980, 0.28972, 0.13180],
        [0.00325, -0.04618, 0.55244],
        [-0.25217, -0.38134, 0.22406],
        [0.24847, -0.38128, 0.22236],
    ]
)
_LANDMARK_GROUPS = LEFT_EYE, RIGHT_EYE, [1, 4], [61], [291]  # MediaPipe's indices of the same five points
_EYE_CORNER_GROUPS = [33, 133], [362, 263]
# EG3D's crops come from MTCNN, which reports the eyes and the nose higher than MediaPipe, and the mouth wider. These
# are the mean differences over 74 photos and their mirror images, in metres along the head's x and y axes.
_MTCNN_OFFSETS_METRES = np.array([[0, 1.1], [0, 1.1], [0, 0.9], [-0.9, -0.1], [0.9, -0.1]]) / 1000
_TEMPLATE_TO_WORLD_SCALE = 0.2564  # EG3D's world units per decimetre
_CROP_SIZE_DECIMETRES = 7 / 3
_EYE_MIDPOINT = (0.0, 0.08, 0.195)  # of the template, in EG3D's world space


def select_five_landmarks(landmarks: Array) -> Array:
    """Return the eye centres, nose tip and mouth corners [5, axes] of MediaPipe's `landmarks` [count, axes]."""
    return np.stack([landmarks[group].mean(0) for group in _LANDMARK_GROUPS])


def estimate_mtcnn_landmarks(face: Face) -> Array:
    """Return the five points [5, 2], in pixels, that EG3D's landmark detector is expected to report for `face`."""
    rotation, pixels_per_metre = fit_mean_face(face)
    offsets = pixels_per_metre * _MTCNN_OFFSETS_METRES @ rotation[:2, :2].T
    points: Array = select_five_landmarks(face.landmarks[:, :2]) + offsets * [1, -1]
    return points


def estimate_template_rotation(face: Face) -> Array:
    """Return the rotation [3, 3] from the template's axes to the camera's: the pose that EG3D's labels give `face`."""
    rotation: Array = fit_mean_face(face)[0] @ _compute_template_to_mean_face()
    return rotation


def fit_crop_square(points: Array) -> tuple[Array, float]:
    """Return the centre [2] and the size, in pixels, of EG3D's crop for five `points` [5, 2] in pixel indices.

    The template is fitted to the points by an affine projection, as in Deep3DFaceRecon. The y axis points down.
    """
    projection = np.linalg.lstsq(np.column_stack([_TEMPLATE, np.ones(5)]), points, rcond=None)[0]
    pixels_per_decimetre = float(np.linalg.norm(projection[:3], axis=0).mean())
    return projection[3] + [0, 1], _CROP_SIZE_DECIMETRES * pixels_per_decimetre


@cache
def _compute_template_to_mean_face() -> Array:
    """Return the rotation [3, 3] from the template to the mean face of `fit_mean_face`: about 6 degrees of pitch.

    The points are those that the detector reports, not those on the head model's surface, whose depths differ by up to
    9 mm. The nose is left out of the fit, because its shape differs too much between the two faces.
    """
    landmarks = compute_mean_landmarks(load_head_model())
    points = np.stack([landmarks[group].mean(0) for group in (*_EYE_CORNER_GROUPS, *_LANDMARK_GROUPS[3:])])
    template_points = _TEMPLATE[[0, 1, 3, 4]]
    rotation = Rotation.align_vectors(points - points.mean(0), template_points - template_points.mean(0))[0]
    return np.asarray(rotation.as_matrix())


@dataclass(frozen=True)
class CropFraming:
    """The similarity transform between EG3D's world space and portrait space, anchored between the eyes."""

    head_axes: Array  # [3, 3]; the columns are EG3D's x, y and z in portrait space
    translation: tuple[float, float, float]  # of the head in the crop, in decimetres
    distance: float  # of the photo's camera, in metres
    eyes: Array  # [3]: the midpoint of the eyes in portrait space
    eyes_in_world: Tensor  # [3]: the same point in EG3D's world space
    metres_per_unit: float

    @classmethod
    def from_cutout(cls, cutout: Cutout) -> "CropFraming":
        """Derive the framing from the landmarks and the fitted head of `cutout`."""
        head, photo_axes = cutout.head, Camera().axes
        points = estimate_mtcnn_landmarks(cutout.face)
        centre, crop_size = fit_crop_square(points - 0.5)
        window = head.box_to_window(*(centre - crop_size / 2), *(centre + crop_size / 2))
        rotation = estimate_template_rotation(cutout.face)
        translation = _estimate_translation((points - centre) / crop_size + 0.5, rotation)
        camera = build_camera(torch.from_numpy(rotation).float(), translation)

        # Unproject the eyes' midpoint from the crop to the depth that it has in the template.
        eyes = select_five_landmarks(head.landmarks.numpy())[:2].mean(0)
        magnification = 1 / (1 - eyes[2] / head.distance)
        u = (eyes[0] * magnification - window.left) / window.width
        v = (window.top - eyes[1] * magnification) / window.height
        camera_axes, origin = get_camera_pose(camera)
        depth = float(project_points(camera, camera.new_tensor(_EYE_MIDPOINT))[1])
        ray = camera.new_tensor([(u - 0.5) / FOCAL_LENGTH, (v - 0.5) / FOCAL_LENGTH, 1])
        return cls(
            head_axes=photo_axes @ rotation,
            translation=translation,
            distance=head.distance,
            eyes=photo_axes @ eyes,
            eyes_in_world=origin + camera_axes @ ray * depth,
            metres_per_unit=window.width / magnification * FOCAL_LENGTH / depth,
        )

    def to_network_camera(self, view: Camera) -> Tensor:
        """Return EG3D's camera [25] in the direction of `view`, with the radius and focal length of its training."""
        return build_camera(torch.from_numpy(view.axes.T @ self.head_axes).float(), self.translation)

    def to_portrait_camera(self, camera: Tensor) -> Camera:
        """Return the orthographic camera in the direction of `camera` [25]: the inverse of `to_network_camera`."""
        forward_axis = get_camera_pose(camera)[0][:, 2].numpy()
        return Camera.at((self.head_axes @ -forward_axis).tolist(), orthographic=True)

    def compute_window(self, view: Camera) -> Window:
        """Return the window, in metres, that EG3D's image covers on the image plane of `view`."""
        x, y, z = self.eyes @ view.axes
        magnification = 1 / (1 - z / (view.distance or self.distance))
        uv, depth = project_points(self.to_network_camera(view), self.eyes_in_world)
        size = self.metres_per_unit * float(depth) / FOCAL_LENGTH * magnification
        left, top = x * magnification - float(uv[0]) * size, y * magnification + float(uv[1]) * size
        return Window(left, left + size, top - size, top)


def _estimate_translation(landmark_uvs: Array, rotation: Array) -> tuple[float, float, float]:
    """Return the head's offset, in decimetres, at which the template projects onto `landmark_uvs` [5, 2]."""
    template_points = torch.from_numpy(_TEMPLATE_TO_WORLD_SCALE * _TEMPLATE + FACE_FIT_ORIGIN)
    centred_uvs = project_points(build_camera(torch.from_numpy(rotation)), template_points)[0].numpy()
    x, y = (landmark_uvs - centred_uvs).mean(0) * FACE_FIT_CAMERA_DISTANCE_DECIMETRES / FOCAL_LENGTH
    return float(x), -float(y), MEAN_TRANSLATION_DECIMETRES[2]


def crop_window(cutout: Cutout, window: Window, size: int) -> tuple[Tensor, Tensor]:
    """Apply `crop_box` to `window` (in metres) of `cutout`."""
    return crop_box(cutout.rgb, cutout.alpha, window_to_box(cutout, window), size)


def window_to_box(cutout: Cutout, window: Window) -> Array:
    """Return the left, top, right and bottom of `window` in the pixel coordinates of `cutout`."""
    bounds = cutout.head.box_to_window(*cutout.box)
    left, right = window.left - bounds.left, window.right - bounds.left
    top, bottom = bounds.top - window.top, bounds.top - window.bottom
    return np.multiply([left, top, right, bottom], cutout.head.pixels_per_metre)


def crop_box(rgb: Array, alpha: Array, box: Array, size: int) -> tuple[Tensor, Tensor]:
    """Resample `box` of linear `rgb` and of `alpha` to uint8 sRGB [size, size, 3] and a uint8 matte [size, size].

    `box` is left, top, right and bottom in fractional pixels. Both results are 0 where it extends past the image.
    """
    left, top = np.floor(box[:2]).astype(int)
    right, bottom = np.ceil(box[2:]).astype(int)
    overlap = slice(max(top, 0), bottom), slice(max(left, 0), right)
    subpixel_box = tuple((box - [left, top, left, top]).tolist())

    def resample_pixels(pixels: Array) -> Tensor:
        padded = Image.new("RGB" if pixels.ndim == 3 else "L", (right - left, bottom - top))
        padded.paste(Image.fromarray(pixels), (max(-left, 0), max(-top, 0)))
        return torch.from_numpy(np.array(padded.resize((size, size), Image.Resampling.LANCZOS, subpixel_box)))

    image = resample_pixels(linear_to_srgb_bytes(rgb[overlap]))
    return image, resample_pixels(np.rint(alpha[overlap] * 255).astype(np.uint8))
