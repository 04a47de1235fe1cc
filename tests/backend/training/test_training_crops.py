import pytest
import torch

import l2r
from l2r.engines.lite2relight.light_map import MapOrientation, encode_light
from l2r.stage.dataset import open_stage
from l2r.training.crops import find_crops
from l2r_models.lite2relight.cameras import get_camera_pose, project_points


@pytest.mark.parametrize("view_index", [0, 1])
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_crop_image_light_map_camera_and_depth_agree(training_data, make_sun_map, view_index, is_mirrored):
    original = find_crops(open_stage(training_data))[0][view_index]
    crop, light = original.with_mirroring(is_mirrored), l2r.Light.from_array(make_sun_map((1, -0.2, 0)))
    cheeks = crop.render_image(light, 64)[0][28:44, 18:46]
    left_brightness, right_brightness = (cheek.float().mean() for cheek in cheeks.chunk(2, 1))
    sun_column = encode_light(light, crop.head_axes, MapOrientation(), (10, 20)).sum((0, 2)).argmax()
    assert (right_brightness > left_brightness) == (sun_column > 9) == (not is_mirrored)

    point = torch.tensor([0.1, 0.05, 0.2])
    u, v = project_points(original.camera, point)[0].tolist()
    mirrored_uv = project_points(original.with_mirroring(True).camera, point * torch.tensor([-1, 1, 1]))[0]
    assert mirrored_uv.tolist() == pytest.approx([1 - u, v], abs=1e-5)

    eyes_and_nose = torch.tensor([(-0.08, 0.08, 0.195), (0.08, 0.08, 0.195), (0, -0.006, 0.303)])  # of EG3D's template
    columns, rows = (32 * project_points(crop.camera, eyes_and_nose)[0]).long().T
    expected_distances = (eyes_and_nose - get_camera_pose(crop.camera)[1]).norm(dim=1)
    assert crop.compute_ray_distances(32)[rows, columns] == pytest.approx(expected_distances.numpy(), abs=0.04)
