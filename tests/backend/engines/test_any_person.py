"""The default engine lifts a person whose face is in profile, turned away, hidden or small."""

import cv2
import numpy as np
import pytest
import skimage
from PIL import Image

import l2r
from l2r.core.errors import NoFaceError
from l2r.engines import registry
from l2r.imaging.colour import compute_chroma, compute_luminance, srgb_to_linear
from l2r.perception.cutout import extract_cutout

CHEEKS, FOREHEAD, SUIT = np.s_[118:138, 198:252], np.s_[74:90, 205:245], np.s_[280:420, 60:140]
MASK_OUTLINE = np.array([[183, 116], [225, 108], [266, 118], [258, 155], [224, 176], [192, 152]])


def assert_colour_is_kept(frame, image, region, max_log_gain=0.3):
    colour, expected = frame.rgba[region][..., :3].mean((0, 1)), srgb_to_linear(image[region]).mean((0, 1))
    assert frame.alpha[region].mean() > 0.95
    assert np.abs(compute_chroma(colour) - compute_chroma(expected)).max() < 0.2
    assert abs(np.log(compute_luminance(colour) / compute_luminance(expected))) < max_log_gain


def measure_roughness(normals):
    """Return the RMS difference of `normals` from their blurred copy."""
    return np.sqrt(((normals - cv2.GaussianBlur(normals, (0, 0), 5)) ** 2)[CHEEKS].mean())


def assert_outputs_are_finite(portrait, make_sun_map):
    frame = portrait.render(l2r.Light.from_array(make_sun_map((1, -1, 0.5))), l2r.Camera(yaw=15))
    assert frame.alpha.max() == pytest.approx(1)
    layers = frame.rgba, frame.normals, frame.depth[frame.alpha > 0.5], frame.albedo, frame.specular
    for values in (*layers, portrait.bust(False).vertices, portrait.textures().albedo):
        assert np.isfinite(values).all()


@pytest.fixture(scope="module")
def profile_image():
    return np.dstack([skimage.data.camera()] * 3)


def test_profile_is_lifted_at_life_size(profile_image, make_sun_map):
    portrait = l2r.lift(profile_image, device="cpu")
    assert 0.24 * 512 / portrait.window.width == pytest.approx(120, rel=0.2)  # pixels from the crown to the chin
    coat_colour = portrait.render(l2r.Light.uniform()).rgba[200:300, 60:140, :3].mean((0, 1))
    assert coat_colour.max() < 0.04  # black cloth, with its specular reflection
    assert np.abs(compute_chroma(coat_colour)).max() < 0.1
    assert_outputs_are_finite(portrait, make_sun_map)


def test_automatic_engine_falls_back_to_mesh_without_face(profile_image, monkeypatch):
    monkeypatch.setattr(registry, "choose_automatic_engine", lambda: "lite2relight")

    def require_face(photo, selection, device, _):
        return registry.MeshPortrait(extract_cutout(photo, selection, device, require_face=True), device)

    monkeypatch.setattr(registry, "ENGINES", {**registry.ENGINES, "lite2relight": require_face})
    assert l2r.lift(profile_image, device="cpu").engine == "mesh"
    with pytest.raises(NoFaceError, match="mesh engine"):
        l2r.lift(profile_image, "lite2relight", device="cpu")


def test_head_without_face_has_no_nose_or_eyes(portrait, make_sun_map):
    image, frontal = skimage.data.astronaut(), portrait.render(l2r.Light.uniform())
    cv2.ellipse(image, (225, 112), (54, 70), 0, 0, 360, (70, 50, 35), -1)
    faceless = l2r.lift(image, mask=frontal.alpha, device="cpu")
    frame = faceless.render(l2r.Light.uniform())
    assert measure_roughness(frame.normals) < 0.3 * measure_roughness(frontal.normals)
    assert not len(faceless.surface.material.corneas.coverage)
    assert_colour_is_kept(frame, image, SUIT)
    assert_outputs_are_finite(faceless, make_sun_map)


def test_face_mask_keeps_its_colour_and_the_skin_tone(portrait):
    image, frontal = skimage.data.astronaut(), portrait.render(l2r.Light.uniform())
    cv2.fillPoly(image, [MASK_OUTLINE], (120, 170, 215))
    frame = l2r.lift(image, mask=frontal.alpha, device="cpu").render(l2r.Light.uniform())
    assert_colour_is_kept(frame, image, CHEEKS, 0.4)  # the painted mask lacks the shading that is removed
    assert_colour_is_kept(frame, image, FOREHEAD)
    assert measure_roughness(frame.normals) < 0.5 * measure_roughness(frontal.normals)


@pytest.mark.parametrize("crop", [np.s_[195:], np.s_[:, 215:]], ids=["at the neck", "through the face"])
def test_person_cropped_by_border_is_lifted(portrait, make_sun_map, crop):
    cropped = l2r.lift(skimage.data.astronaut()[crop], device="cpu")
    assert cropped.window.width / cropped.size[0] == pytest.approx(portrait.window.width / 512, rel=0.35)
    assert_outputs_are_finite(cropped, make_sun_map)


def test_face_of_40_pixels_in_large_photo_is_fitted(astronaut, portrait):
    image = Image.new("RGB", (3000, 2000), (110, 120, 130))
    image.paste(Image.open(astronaut).resize((200, 200), Image.LANCZOS), (1900, 1800))
    small = l2r.lift(image, device="cpu")
    assert small.window.width / 3000 * 200 == pytest.approx(portrait.window.width, rel=0.08)
    assert small.surface.relief.face_mask.max() > 0.9


def test_photo_without_person_is_an_error():
    with pytest.raises(NoFaceError, match="no person"):
        l2r.lift(skimage.data.coffee(), device="cpu")
