"""The lite2relight engine's framing and compositing, with an analytic model or a small random one as the networks."""

import numpy as np
import pytest
import torch
from lite2relight_models import CPU, MINIATURE_DIRECTORY, EllipsoidModel, build_small_model, lift_with_model
from portrait_measurements import WHITE_LIGHT, composite_over_grey, find_top_face, measure_cheek_colours

import l2r
from l2r.engines.lite2relight.framing import estimate_mtcnn_landmarks, select_five_landmarks
from l2r.engines.lite2relight.trained_weights import load_trained_weights
from l2r.imaging.colour import linear_to_srgb_bytes
from l2r.io.photo import read_photo
from l2r.perception.detection.faces import detect_faces
from l2r_models.lite2relight.cameras import project_points

HEAD_WINDOW = l2r.Window(-0.2, 0.2, -0.2, 0.2)


@pytest.fixture(scope="module")
def ellipsoid_portrait(astronaut):
    return lift_with_model(astronaut, EllipsoidModel())


@pytest.mark.parametrize("photo_fixture", ["astronaut", "hopper"])
def test_crop_and_camera_align_face_with_eg3d_template(photo_fixture, request):
    portrait = lift_with_model(request.getfixturevalue(photo_fixture), EllipsoidModel())
    template_points = torch.tensor(
        [
            (-0.08, 0.08, 0.195),
            (0.079, 0.08, 0.195),
            (0, -0.006, 0.303),
            (-0.065, -0.092, 0.218),
            (0.064, -0.092, 0.218),
        ]
    )
    expected = 512 * project_points(portrait.subject.camera, template_points)[0].numpy()
    errors = estimate_mtcnn_landmarks(detect_faces(portrait.crop[0].numpy())[0]) - expected
    assert np.abs(errors.mean(0)).max() < 0.75
    assert np.abs(errors).mean() < 11  # mostly the difference of this face, or of a broad smile, from the mean face


@pytest.mark.parametrize("seed", range(10))
def test_camera_conversion_round_trips(ellipsoid_portrait, seed):
    yaw, pitch = np.random.default_rng(seed).uniform(5, 20, 2) * [(-1) ** seed, (-1) ** (seed // 2)]
    camera = ellipsoid_portrait.framing.to_network_camera(l2r.Camera.orbit(yaw, pitch))
    restored = ellipsoid_portrait.framing.to_portrait_camera(camera)
    assert (restored.yaw, restored.pitch) == pytest.approx((yaw, pitch), abs=1e-3)
    position, source_position = camera[[3, 7, 11]], ellipsoid_portrait.subject.camera[[3, 7, 11]]
    assert float(position.norm()) == pytest.approx(2.7)
    assert (position[0] - source_position[0]) * yaw > 0
    assert (position[1] - source_position[1]) * pitch > 0


@pytest.mark.parametrize("yaw", [0, 15])
@pytest.mark.parametrize("light_x", [-1, 1])
def test_render_brightens_cheek_facing_light(ellipsoid_portrait, make_sun_map, light_x, yaw):
    camera = l2r.Camera(yaw, window=HEAD_WINDOW, size=(400, 400))
    frame = ellipsoid_portrait.render(l2r.Light.from_array(make_sun_map((light_x, -0.4, 0.2))), camera)
    white_frame = ellipsoid_portrait.render(WHITE_LIGHT, camera)
    face = find_top_face(composite_over_grey(white_frame))
    cheeks, white_cheeks = (np.sum(measure_cheek_colours(image.rgba, face), 1) for image in (frame, white_frame))
    shadowed_gain, lit_gain = (cheeks / white_cheeks)[::light_x]
    assert lit_gain > 1.8 * shadowed_gain
    assert frame.engine == "lite2relight"


def test_source_view_is_whole_photo_under_network_lighting(astronaut, portrait, make_sun_map):
    light = l2r.Light.from_array(make_sun_map((1, -0.4, 0.2)))
    frame = lift_with_model(astronaut, EllipsoidModel(ignores_light=True)).render(light)
    mesh_frame = portrait.render(light)
    assert np.array_equal(frame.alpha, mesh_frame.alpha)
    assert np.allclose(frame.rgba[220:], mesh_frame.rgba[220:])  # below the crop
    face_region = slice(95, 160), slice(200, 250)
    ratio = frame.rgba[face_region][..., 0] / (read_photo(astronaut).rgb[face_region][..., 0] + 1e-3)
    assert np.percentile(ratio, 90) < 1.03 * np.percentile(ratio, 10)


@pytest.mark.parametrize("yaw", [0, 25])
def test_render_is_linear_in_light_strength(ellipsoid_portrait, hdri, yaw):
    unlit, single, double = (
        ellipsoid_portrait.render(l2r.Light.from_hdri(hdri, strength=strength), l2r.Camera.orbit(yaw)).rgba[..., :3]
        for strength in (0, 1, 2)
    )
    assert not unlit.any()
    assert single.any()
    assert np.allclose(double, 2 * single, atol=1e-3)


@pytest.mark.parametrize(("yaw", "pitch", "distance"), [(20, 0, None), (-20, 10, 0.8)])
def test_novel_view_shows_eyes_at_their_projection(ellipsoid_portrait, yaw, pitch, distance):
    camera = l2r.Camera(yaw, pitch, distance, HEAD_WINDOW, (400, 400))
    frame = ellipsoid_portrait.render(WHITE_LIGHT, camera)
    view_eyes, distance = ellipsoid_portrait.eye_positions @ camera.axes, distance or ellipsoid_portrait.distance
    expected = 200 + 1000 * view_eyes[:, :2] / (1 - view_eyes[:, 2:] / distance) * [1, -1]
    detected = select_five_landmarks(find_top_face(composite_over_grey(frame)).landmarks[:, :2])[:2]
    assert detected == pytest.approx(expected, abs=2)
    column, row = expected.mean(0).astype(int)
    assert frame.depth[row, column] == pytest.approx(distance - view_eyes[:, 2].mean(), abs=0.02)
    assert frame.normals[row, column, 2] > 0.8
    assert frame.normals[row, column, 0] * yaw < 0


def test_orbit_is_continuous_in_colour_and_alpha(ellipsoid_portrait, hdri):
    cameras = [l2r.Camera(yaw, window=HEAD_WINDOW, size=(200, 200)) for yaw in range(16)]
    frames = list(ellipsoid_portrait.render_all(l2r.Light.from_hdri(hdri), cameras))
    colours = [linear_to_srgb_bytes(composite_over_grey(frame)) for frame in frames]
    for images in (colours, [frame.alpha for frame in frames]):
        frame_differences = np.abs(np.diff(np.array(images, float), axis=0)).reshape(15, -1).mean(1)
        assert frame_differences.max() < 1.35 * np.median(frame_differences)


def test_cropped_portrait_mattes_out_opaque_background(ellipsoid_portrait):
    frame = ellipsoid_portrait.cropped().render(WHITE_LIGHT, l2r.Camera.orbit(25))
    assert frame.rgba.shape == (512, 512, 4)
    assert frame.alpha[256, 256] == 1
    assert frame.alpha[500, 10] == 0


def test_edits_are_continuous_and_validated(astronaut, portrait, hdri):
    small_portrait = lift_with_model(astronaut, build_small_model().configure_inference())
    light, direction = l2r.Light.from_hdri(hdri), np.ones((1, 16), np.float32)
    unedited = small_portrait.render(light).rgba
    zero_edit, weak_edit, unit_edit = (
        small_portrait.render(light, edits=[l2r.Edit(direction, strength)]).rgba for strength in (0, 1e-4, 1)
    )
    assert np.array_equal(unedited, zero_edit)
    assert np.abs(unedited - weak_edit).mean() < 0.05 * np.abs(unedited - unit_edit).mean()
    under_rotated_light = small_portrait.render(light.rotated(90), edits=[l2r.Edit(direction)]).rgba
    assert np.abs(under_rotated_light - unit_edit).mean() > 0.01
    with pytest.raises(l2r.Error, match=r"use one of \[8, 16\]"):
        small_portrait.render(light, edits=[l2r.Edit(np.ones((14, 512), np.float32))])
    with pytest.raises(l2r.Error, match="no semantic edits"):
        portrait.render(light, edits=[l2r.Edit(direction)])


def test_engine_creates_no_tensor_on_default_device(astronaut, hdri):
    model = load_trained_weights(MINIATURE_DIRECTORY, CPU).model.configure_inference()
    with torch.device("meta"):
        small_portrait = lift_with_model(astronaut, model)
        cameras, light = [l2r.Camera.orbit(yaw) for yaw in (0, 5, 20)], l2r.Light.from_hdri(hdri)
        for variant in (small_portrait, small_portrait.cropped()):
            assert all(frame.depth.any() for frame in variant.render_all(light, cameras))
