"""Views from cameras other than the photo's."""

import numpy as np
import pytest
from portrait_measurements import WHITE_LIGHT, composite_over_grey, find_top_face

import l2r
from l2r.imaging.colour import linear_to_srgb_bytes
from l2r.perception.detection.landmarks import LEFT_EYE, RIGHT_EYE


def test_novel_view_converges_to_photo_view(portrait):
    photo_view, novel_view = (
        linear_to_srgb_bytes(composite_over_grey(portrait.render(WHITE_LIGHT, l2r.Camera.orbit(yaw))))
        for yaw in (0, 0.01)
    )
    assert np.abs(photo_view.astype(int) - novel_view).mean() < 1


@pytest.mark.parametrize(("yaw", "pitch"), [(25, 0), (-45, 10), (15, -20)])
def test_novel_view_is_opaque_and_shows_eyes_at_projected_positions(portrait, yaw, pitch):
    camera = l2r.Camera(yaw, pitch, window=l2r.Window(-0.2, 0.2, -0.2, 0.2), size=(400, 400))
    frame = portrait.render(WHITE_LIGHT, camera)
    eye_positions = portrait.eye_positions @ camera.axes
    expected = 200 + 1000 * eye_positions[:, :2] / (1 - eye_positions[:, 2:] / portrait.distance) * [1, -1]
    landmarks = find_top_face(composite_over_grey(frame)).landmarks
    assert np.array([landmarks[eye, :2].mean(0) for eye in (LEFT_EYE, RIGHT_EYE)]) == pytest.approx(expected, abs=5)
    assert frame.alpha[150:260, 160:240].min() > 0.999
    assert not frame.held


@pytest.mark.parametrize("yaw", [0, 20])
def test_depth_and_normals_describe_convex_head(portrait, yaw):
    frame = portrait.render(WHITE_LIGHT, l2r.Camera.orbit(yaw))
    is_opaque = frame.alpha == 1
    assert np.linalg.norm(frame.normals[is_opaque], axis=-1) == pytest.approx(1, abs=1e-3)
    assert not frame.depth[frame.alpha == 0].any()
    assert portrait.distance - frame.depth[:180][is_opaque[:180]].min() == pytest.approx(0.115, abs=0.025)
    forehead_normal_x = frame.normals[70, is_opaque[70], 0]
    assert forehead_normal_x[:10].mean() < -0.3 and forehead_normal_x[-10:].mean() > 0.3


def test_frame_is_independent_of_previous_request(portrait, hdri):
    def render_head(yaw, light, look=None):
        camera = l2r.Camera(yaw, window=l2r.Window(-0.15, 0.15, -0.15, 0.15), size=(300, 300))
        return portrait.render(light, camera, look=look).rgba

    light, soft_look = l2r.Light.from_hdri(hdri), l2r.Look(shadow_softness=1, exposure=1)
    expected = render_head(30, light)
    for previous_light, previous_look in ((light, None), (light.rotated(40), None), (light, soft_look)):
        render_head(-30, previous_light, previous_look)
        assert np.array_equal(render_head(30, light), expected)
    assert np.abs(render_head(30, light.rotated(40)) - expected).mean() > 0.005
