"""Single-person pose estimation (BlazePose): joints and a body mask."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from ...core.types import Array
from .box import Box
from .landmarks import Face
from .litert import run_model
from .region import RotatedRegion, compute_rotation_matrix

# Indices into `Pose.joints`.
HEAD = slice(0, 11)  # the nose; three points on each eye, the ears and the mouth's corners, the person's left first
HANDS = slice(17, 23)
BODY = slice(0, 33)
_HIP_CENTRE_AND_CROWN = slice(33, 35)

_INPUT_SIZE = 256  # pixels
_BODY_CENTRE_OFFSET = 3.3  # face lengths below the head, for the initial region
_HEAD_RADIUS = 0.8  # face lengths
_BODY_REGION_SIZE = 11  # face lengths
_REGION_SCALE = 2.5  # of the distance from the hip centre to the crown
_PRESENCE_EPSILON = 1e-6


@dataclass(frozen=True)
class Pose:
    """One prediction of the pose model."""

    joints: Array  # [39, 2], in image pixels
    world_joints: Array  # [39, 3], in metres from the hips: x right and y down in the image, z away from the camera
    presence_logit: float
    region: RotatedRegion  # of the image, which the model saw
    mask_logits: Array  # [size, size], of the body in `region`
    visibility_logits: Array  # [39]; the model also places the joints that are hidden or outside the image

    def compute_body_box(self, image_shape: tuple[int, ...]) -> Box | None:
        """Return the bounds of the body in the image, or None if its mask is empty."""
        mask = self.region.paste_crop(expit(self.mask_logits), image_shape) > 0.5
        return Box.from_image(mask).crop_to_mask(mask, 0) if mask.any() else None


def estimate_pose(image: Array, face: Face) -> Pose:
    """Return the pose of the body under `face` in an 8-bit sRGB `image`."""
    lean_radians = face.roll_radians / 2 if abs(face.roll_radians) < 1 else face.roll_radians
    *_, pose = estimate_poses(image, face.centre, face.size, lean_radians, iteration_count=2)
    return pose


def estimate_body_box(image: Array, face: Face) -> Box:
    """Return the bounds of the body under `face`, for a person whom the object detector misses."""
    head_box = Box.from_image(image).crop_around_face(face, _HEAD_RADIUS)
    return head_box.merge_box(estimate_pose(image, face).compute_body_box(image.shape) or head_box)


def estimate_poses(
    image: Array, head_centre: Array, face_size: float, lean_radians: float, iteration_count: int
) -> Iterator[Pose]:
    """Yield successive estimates of the pose of the body under `head_centre` (x, y) in an 8-bit sRGB `image`.

    The model expects a crop of the full body. The first crop follows from `face_size`, in pixels, and the clockwise
    `lean_radians`; later crops follow from the previous estimate.
    """
    down = np.array([-math.sin(lean_radians), math.cos(lean_radians)])
    body_centre = head_centre + _BODY_CENTRE_OFFSET * face_size * down
    region = RotatedRegion(body_centre, _BODY_REGION_SIZE * face_size, lean_radians)
    for _ in range(iteration_count):
        crop = region.crop_image(image, _INPUT_SIZE)
        landmarks, presence, mask_logits, _, world_landmarks = run_model("pose_landmark_full", crop / 255)
        joints = region.uvs_to_pixels(landmarks.reshape(-1, 5)[:, :2] / _INPUT_SIZE)
        world_joints = world_landmarks.reshape(-1, 3).astype(float)
        world_joints[:, :2] = world_joints[:, :2] @ compute_rotation_matrix(region.angle_radians).T
        presence_logit = float(logit(np.clip(presence.item(), _PRESENCE_EPSILON, 1 - _PRESENCE_EPSILON)))
        yield Pose(joints, world_joints, presence_logit, region, mask_logits[..., 0], landmarks.reshape(-1, 5)[:, 3])
        hip_centre, crown = joints[_HIP_CENTRE_AND_CROWN]
        up = crown - hip_centre
        side_length = max(_REGION_SCALE * float(np.linalg.norm(up)), face_size)
        region = RotatedRegion(hip_centre, side_length, math.atan2(up[0], -up[1]))
