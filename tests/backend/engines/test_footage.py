"""`lift_footage`: temporal coherence, random access and input errors."""

import runpy

import numpy as np
import pytest
from PIL import Image
from synthetic_footage import (
    FRAME_SIZE,
    compose_frame,
    draw_hand,
    load_sprite,
    open_frames,
    simulate_handheld_frames,
    write_movie,
)

import l2r
from l2r.io.photo import read_photo

FRAME_NUMBERS = range(8, 15)  # they cross from one digit to two, so the file names need a natural sort


@pytest.fixture(scope="module")
def sequence_directory(hopper, tmp_path_factory):
    directory = tmp_path_factory.mktemp("sequence")
    for number, frame in zip(FRAME_NUMBERS, simulate_handheld_frames(hopper, len(FRAME_NUMBERS)), strict=True):
        Image.fromarray(frame).save(directory / f"take {number}.png")
    return directory


@pytest.fixture(scope="module")
def footage(sequence_directory):
    return l2r.lift_footage(sequence_directory)


def test_footage_flickers_less_than_source(footage, sequence_directory, hdri, pytestconfig):
    measure_flicker = runpy.run_path(pytestconfig.rootpath / "tools" / "flicker.py")["measure_flicker"]
    light = l2r.Light.from_hdri(hdri)
    photos = [read_photo(sequence_directory / f"take {number}.png") for number in FRAME_NUMBERS]
    source_flicker, result_flicker = measure_flicker(photos, [portrait.render(light).rgba for portrait in footage])
    pixel_ratio, patch_ratio = result_flicker / source_flicker
    assert pixel_ratio < 0.45
    assert patch_ratio < 0.85


def test_footage_frame_is_independent_of_access_order(footage):
    light = l2r.Light.uniform()
    expected = footage[5].render(light).rgba
    footage[0], footage[2]  # evicts frame 5 from the cache
    assert np.array_equal(footage[-2].render(light).rgba, expected)


def test_footage_frame_keeps_position_under_explicit_window(footage):
    light, portrait = l2r.Light.uniform(), footage[5]
    camera = l2r.Camera(window=footage.first_portrait.window, size=(FRAME_SIZE, FRAME_SIZE))
    alpha_error = float(np.abs(portrait.render(light, camera).alpha - portrait.render(light).alpha).mean())
    assert alpha_error < 1e-4


def test_reversal_beside_second_person_keeps_matte_and_face(hopper, astronaut, hdri):
    subject, passer_by, columns = load_sprite(hopper), load_sprite(astronaut), (110, 165, 110)
    scenes = [compose_frame((passer_by, (400, 235, 175)[index]), (subject, x)) for index, x in enumerate(columns)]
    footage = l2r.lift_footage(open_frames([frame for frame, _ in scenes]))
    light, faces = l2r.Light.from_hdri(hdri), []
    for portrait, x, (_, (_, expected_alpha)) in zip(footage, columns, scenes, strict=True):
        rgba = portrait.render(light).rgba
        assert np.abs(rgba[..., 3] - expected_alpha).sum() < 0.06 * expected_alpha.sum()
        faces.append(rgba[45:80, x - 12 : x + 12, :3])
    assert np.abs(faces[1] - faces[0]).mean() < 0.05 * faces[0].mean()


def test_masked_footage_has_no_ghost_of_crossing_hand(hopper, hdri):
    still_frame, (alpha,) = compose_frame((load_sprite(hopper), 160))
    frames = [still_frame, draw_hand(still_frame, (150, 70))[0], draw_hand(still_frame, (172, 70))[0]]
    masks = [alpha, alpha, alpha * (np.arange(alpha.shape[1]) < 200)]
    footage, light = l2r.lift_footage(open_frames(frames), mask=masks), l2r.Light.from_hdri(hdri)
    filtered, unfiltered = (portrait.render(light).rgba for portrait in (footage[0], footage.first_portrait))
    _, hand_mask = draw_hand(still_frame, (150, 70))
    assert np.abs(filtered - unfiltered)[hand_mask, :3].mean() < 0.01 * unfiltered[hand_mask, :3].mean()
    assert footage[2].render(light).alpha == pytest.approx(masks[2], abs=0.01)


@pytest.mark.parametrize("message", ["damaged", "no face", "single image", "another size", "no images"])
def test_lift_footage_reports_unusable_source(message, hopper, tmp_path):
    black_frames, source = [np.zeros((64, 64, 3), np.uint8)] * 2, tmp_path / "a.mp4"
    match message:
        case "damaged":
            source.write_bytes(write_movie(source, black_frames).read_bytes()[:300])
        case "no face":
            write_movie(source, black_frames)
        case "another size":
            Image.fromarray(black_frames[0]).save(tmp_path / "b.png")
            source = [hopper, tmp_path / "b.png"]
        case "single image":
            source = hopper
        case "no images":
            source = tmp_path
    with pytest.raises(l2r.Error, match=message):
        l2r.lift_footage(source)
