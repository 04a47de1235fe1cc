"""EG3D's camera vector [25]: the 4 x 4 camera-to-world matrix, then the 3 x 3 intrinsics in units of the image size.

World space is fixed to the head: y up, z out of the face, x to the right of a frontal image. Camera space is OpenCV's:
x right, y down, z forward.
"""

import torch
from torch import Tensor
from torch.nn import functional

FOCAL_LENGTH = 4.2647  # in units of the image size
ORBIT_RADIUS = 2.7  # in world units

# EG3D derived its cameras from Deep3DFaceRecon's face fits, which are in decimetres.
FACE_FIT_CAMERA_DISTANCE_DECIMETRES = 10
FACE_FIT_ORIGIN = (0, 0.006, 0.161)  # in world space
MEAN_TRANSLATION_DECIMETRES = (0, 0, 0.1)
_WORLD_UNITS_PER_DECIMETRE = 0.27


def build_camera(
    head_to_viewer: Tensor, translation: tuple[float, float, float] = MEAN_TRANSLATION_DECIMETRES
) -> Tensor:
    """Return the camera [25] of an aligned crop that shows the head with the rotation `head_to_viewer` [3, 3].

    Viewer space has x right, y up and z towards the viewer. `translation` is the head's offset in it, in decimetres.
    """
    new_tensor = head_to_viewer.new_tensor
    head_to_camera = new_tensor([0, 0, FACE_FIT_CAMERA_DISTANCE_DECIMETRES]) - new_tensor(translation)
    position = _WORLD_UNITS_PER_DECIMETRE * head_to_viewer.T @ head_to_camera + new_tensor(FACE_FIT_ORIGIN)
    pose = torch.column_stack([head_to_viewer.T * new_tensor([1, -1, -1]), ORBIT_RADIUS * position / position.norm()])
    intrinsics = [FOCAL_LENGTH, 0, 0.5, 0, FOCAL_LENGTH, 0.5, 0, 0, 1]
    return torch.cat([pose.flatten(), new_tensor([0, 0, 0, 1, *intrinsics])])


def get_camera_pose(camera: Tensor) -> tuple[Tensor, Tensor]:
    """Return the rotation [3, 3], whose columns are the right, down and forward axes, and the position [3]."""
    camera_to_world = camera[:16].view(4, 4)
    return camera_to_world[:3, :3], camera_to_world[:3, 3]


def compute_angle_degrees(first_camera: Tensor, second_camera: Tensor) -> float:
    """Return the angle that the positions of two cameras subtend at the origin."""
    first_direction = functional.normalize(get_camera_pose(first_camera)[1], dim=0)
    second_direction = functional.normalize(get_camera_pose(second_camera)[1], dim=0)
    chord_length = (first_direction - second_direction).norm()
    return float((2 * (chord_length / 2).clamp(max=1).asin()).rad2deg())


def generate_rays(camera: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Return the origin [3] and the unit directions [size * size, 3] through the pixel centres, in row-major order."""
    rotation, origin = get_camera_pose(camera)
    focal_x, skew, centre_x, _, focal_y, centre_y = camera[16:22]
    pixel_centres = (torch.arange(size, device=camera.device) + 0.5) / size
    y = ((pixel_centres - centre_y) / focal_y)[:, None].expand(size, size)
    x = (pixel_centres - centre_x - skew * y) / focal_x
    return origin, functional.normalize(torch.stack([x, y, torch.ones_like(x)], -1).view(-1, 3) @ rotation.T, dim=1)


def project_points(camera: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    """Return the UVs [..., 2] (right and down, 0..1) and the camera-space z [...] of world-space `points` [..., 3]."""
    rotation, origin = get_camera_pose(camera)
    camera_points = (points - origin) @ rotation
    return (camera_points / camera_points[..., 2:]) @ camera[16:22].view(2, 3).T, camera_points[..., 2]
