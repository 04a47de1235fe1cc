"""Light from a reference portrait (Match Lighting), with the mesh and ot3 engines."""

from itertools import pairwise

import numpy as np
import pytest
import skimage
from astronaut_lighting import FACE_REGION, LEFT, RIGHT, create_side_lights, lift_with_ot3, measure_cheek_log_ratio
from PIL import Image

import l2r
from l2r.cli.main import main
from l2r.evaluation.key_light import compute_key_light_error
from l2r.imaging.colour import linear_to_srgb_bytes, srgb_to_linear
from l2r.imaging.filters import resize_image

WALL_COLOUR = 0.2, 0.22, 0.25
MAX_KEY_ERROR_DEGREES = 9  # the error is measured on a map whose texels have a diagonal of 8 degrees


def composite_over_wall(frame, gain=1):
    return linear_to_srgb_bytes(WALL_COLOUR + frame.rgba[..., 3:] * (frame.rgba[..., :3] * gain - WALL_COLOUR))


def draw_skin_mask(mesh_portrait):
    """Return the skin without eyes, brows and lips, as [height, width, 1] over the photo."""
    surface, mask = mesh_portrait.surface, np.zeros(mesh_portrait.size[::-1], np.float32)
    skin = (surface.skin.likelihood * (1 - surface.skin.features))[surface.grid.slices]
    cutout_region = mask[surface.texture.photo_slices]
    cutout_region[:] = resize_image(skin, cutout_region.shape)
    return mask[..., None]


@pytest.fixture(scope="module")
def reference_subject(hopper):
    return l2r.lift(hopper, "mesh", device="cpu")


@pytest.fixture(scope="module")
def side_lights(make_sun_map):
    return create_side_lights(make_sun_map)


@pytest.fixture(scope="module")
def estimated_lights(reference_subject, side_lights):
    return {
        side: l2r.Light.from_portrait(composite_over_wall(reference_subject.render(light)))
        for side, light in side_lights.items()
    }


@pytest.fixture(scope="module")
def portraits(portrait, astronaut):
    return {"mesh": portrait, "ot3": lift_with_ot3(astronaut)}


@pytest.mark.parametrize("side", [LEFT, RIGHT])
def test_reference_recovers_key_light_direction(side, estimated_lights, side_lights):
    error_degrees = compute_key_light_error(estimated_lights[side], side_lights[side])
    assert error_degrees < MAX_KEY_ERROR_DEGREES


@pytest.mark.parametrize(("engine", "min_contrasts"), [("mesh", (1.2, 1.55)), ("ot3", (1.8, 2.35))])
def test_reference_lights_correct_cheek_and_rotates_like_hdri(
    engine, min_contrasts, portraits, estimated_lights, side_lights
):
    for lights, min_contrast in zip((estimated_lights, side_lights), min_contrasts, strict=True):
        left, right, rotated = (
            measure_cheek_log_ratio(portraits[engine].render(light))
            for light in (lights[LEFT], lights[RIGHT], lights[LEFT].rotated(-100))
        )
        contrast = left - max(right, rotated)
        assert contrast > min_contrast


def test_reference_rotation_is_continuous_and_periodic_with_ot3(portraits, estimated_lights):
    lights = [estimated_lights[RIGHT].rotated(degrees) for degrees in range(-190, 171, 5)]
    images = [portraits["ot3"].render(light).rgba[::4, ::4] for light in lights]
    differences = [np.abs(current - previous).mean() for previous, current in pairwise(images)]
    assert np.allclose(images[0], images[-1], atol=1e-4)
    peak_ratio = float(max(differences) / np.median(differences))
    assert peak_ratio < 1.9


@pytest.mark.parametrize("engine", ["mesh", "ot3"])
def test_reference_blend_is_continuous_and_monotonic(engine, portraits, estimated_lights):
    first, second = estimated_lights[LEFT].rotated(10), estimated_lights[RIGHT].rotated(-15)
    start, near_start, middle, near_end, end = (
        measure_cheek_log_ratio(portraits[engine].render(first.blended(second, weight)))
        for weight in (0, 0.001, 0.5, 0.999, 1)
    )
    assert near_start == pytest.approx(start, abs=0.03)
    assert near_end == pytest.approx(end, abs=0.03)
    assert near_start > middle > near_end


def test_reference_skin_tone_does_not_transfer(reference_subject, side_lights, portraits):
    frame, skin_mask = reference_subject.render(side_lights[RIGHT]), draw_skin_mask(reference_subject)
    lights = [
        l2r.Light.from_portrait(composite_over_wall(frame, 1 + skin_mask * (np.array(skin_gain) - 1)))
        for skin_gain in ([1.2, 1.35, 1.5], [0.3, 0.24, 0.2])
    ]
    for portrait in portraits.values():
        from_pale, from_dark = (portrait.render(light).rgba[FACE_REGION].mean((0, 1)) for light in lights)
        relative_error = float(np.abs(from_pale / from_dark - 1).max())
        assert relative_error < 0.05


@pytest.mark.parametrize("image_name", ["coffee", "chelsea", "rocket"])
def test_reference_without_person_is_rejected(image_name):
    with pytest.raises(l2r.Error, match="no person in the reference"):
        l2r.Light.from_portrait(getattr(skimage.data, image_name)())


@pytest.fixture(scope="module")
def reference_path(reference_subject, side_lights, tmp_path_factory):
    path = tmp_path_factory.mktemp("reference") / "reference.png"
    Image.fromarray(composite_over_wall(reference_subject.render(side_lights[RIGHT]))).save(path)
    return path


def test_match_command_writes_environment_and_clean_plate(reference_path, estimated_lights, side_lights, tmp_path):
    plate_path, world_path = tmp_path / "plate.png", tmp_path / "world.exr"
    assert main(["match", str(reference_path), "-o", str(world_path), "--plate", str(plate_path)]) == 0
    plate_error = float(np.abs(srgb_to_linear(np.asarray(Image.open(plate_path))) - WALL_COLOUR).mean())
    assert plate_error < 0.002
    world = l2r.Light.from_hdri(world_path)
    assert compute_key_light_error(world, side_lights[RIGHT]) < MAX_KEY_ERROR_DEGREES
    assert np.allclose(world.radiance, estimated_lights[RIGHT].radiance, rtol=0.01, atol=0.01)


def test_relight_command_composites_over_clean_plate(astronaut, reference_path, tmp_path):
    output_path = tmp_path / "out.png"
    options = ["--engine", "ot3", "--composite", "--blend", str(astronaut), "0.2", "-o", str(output_path)]
    assert main(["relight", str(astronaut), "--reference", str(reference_path), *options]) == 0
    pixels = np.asarray(Image.open(output_path))
    assert pixels.shape == (512, 512, 4)
    assert pixels[..., 3].min() == 255
    assert srgb_to_linear(pixels[20, 450, :3]) == pytest.approx(WALL_COLOUR, abs=0.02)
    face_red, _, face_blue, _ = pixels[120, 240]
    assert face_red > face_blue
