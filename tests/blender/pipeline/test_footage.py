"""Baking a portrait whose source is a movie or an image sequence."""

import shutil
from pathlib import Path

import bpy
import numpy as np
import pytest
from scene_helpers import get_part, project_to_pixel, render_frame, run_in_backend

# Four frames in which the person moves to the right, as a movie and as a sequence numbered from 8. The movie's
# frames start at 0, 1/60, 2/60 and 1/8 s. hlg.mp4 is a grey movie with a phone's HDR tags. The masks are white up to
# a column that moves with the person.
WRITE_FOOTAGE_SCRIPT = """
import os
from fractions import Fraction
from pathlib import Path
import av
from PIL import Image
from l2r.io.video import write_video
photo = Image.open(os.environ["L2R_SAMPLE"]).resize((256, 256)).convert("RGBA")
frames = [photo.crop((60 - 8 * index, 0, 220 - 8 * index, 160)) for index in range(4)]
masks = []
for number, frame in enumerate(frames, 8):
    frame.save(Path(sys.argv[1], f"clip é_{number}.png"))
    mask = Image.new("L", frame.size)
    mask.paste(255, (0, 0, 100 + 8 * (number - 8), 160))
    mask.save(Path(sys.argv[1], f"mask_{number}.png"))
    masks.append(mask.convert("RGBA"))
write_video(iter(masks[:3]), Path(sys.argv[1], "short mask.mp4"), 24)
durations = [Fraction(tick_count, 120) for tick_count in (2, 2, 11, 2)]
write_video(iter(frames), Path(sys.argv[1], "clip.mp4"), durations)
with av.open(Path(sys.argv[1], "hlg.mp4"), "w") as container:
    stream = container.add_stream("libx264", 30)
    codec = stream.codec_context
    codec.width, codec.height, codec.pix_fmt = 64, 64, "yuv420p10le"
    codec.color_primaries, codec.color_trc, codec.colorspace = 9, 18, 9
    container.mux(stream.encode(av.VideoFrame.solid(64, 64, (128, 128, 128))) + stream.encode())
print(0)
"""


@pytest.fixture(scope="module")
def footage_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("footage")
    run_in_backend(WRITE_FOOTAGE_SCRIPT, directory)
    return directory


@pytest.mark.parametrize(
    ("file_name", "expected_indices"), [("clip.mp4", [0, 2, 2, 3, 3]), ("clip é_9.png", [0, 1, 2, 3, 3])]
)
def test_person_and_shadow_caster_follow_footage_at_its_speed(scene, footage_directory, file_name, expected_indices):
    scene.camera.data.lens, scene.frame_start, scene.frame_end = 50, 11, 15
    bpy.ops.l2r.add_portrait(filepath=str(footage_directory / file_name), sequence=file_name.endswith("png"))
    portrait = bpy.context.object
    bpy.ops.l2r.bake()
    head_columns, shadow_columns, head_row = [], [], int(project_to_pixel((0, 0, 0.02))[1])
    for frame in (11, 14, 15):
        alpha = render_frame(frame)[head_row, :, 3]
        head_columns.append(np.average(np.arange(len(alpha)), weights=alpha))
        shadow_columns.append(project_to_pixel(get_part(portrait, "shadow").matrix_world.translation)[0])
    assert head_columns[1] - head_columns[0] > 10 and head_columns[2] == pytest.approx(head_columns[1])
    assert head_columns == pytest.approx(shadow_columns, abs=3)
    assert not bpy.ops.l2r.show_as.poll()

    head_positions = []
    for frame in range(11, 16):
        scene.frame_set(frame)
        head_positions.append(get_part(portrait, "shadow").matrix_world.translation.x)
    offsets = np.array(head_positions) - head_positions[0]
    assert 3 * offsets / offsets[-1] == pytest.approx(expected_indices, abs=0.3)


@pytest.mark.once
def test_mask_sequence_replaces_matte_and_must_match_frame_count(scene, footage_directory):
    scene.camera.data.lens, scene.frame_start, scene.frame_end = 50, 11, 11
    bpy.ops.l2r.add_portrait(filepath=str(footage_directory / "clip.mp4"))
    settings = bpy.context.object.l2r
    settings.mask = bpy.data.images.load(str(footage_directory / "short mask.mp4"))
    with pytest.raises(RuntimeError, match=r"short mask.* has 3 frames but the footage .* has 4"):
        bpy.ops.l2r.bake()

    settings.mask = bpy.data.images.load(str(footage_directory / "mask_8.png"))
    settings.mask.source, settings.mask.colorspace_settings.name = "SEQUENCE", "Non-Color"
    scene.frame_start = scene.frame_end = 15
    bpy.ops.l2r.bake()
    is_opaque = render_frame(15)[..., 3] > 0.5
    assert is_opaque.any(0).sum() / is_opaque.any(1).sum() == pytest.approx(124 / 160, abs=0.03)


def read_request(addon, portrait, frame):
    bpy.context.scene.frame_set(frame)
    reader = addon.scene.request_reader.RenderRequestReader(
        bpy.context.scene,
        addon.datablocks.handles.DatablockHandle(portrait, "objects"),
        addon.scene.fingerprints.FingerprintCache(),
    )
    return reader.read_current_frame(skip_probes=True)


@pytest.mark.parametrize(("file_name", "is_stale"), [("clip.mp4", True), ("clip é_9.png", False)])
def test_scene_frame_rate_affects_only_movie_digest(addon, scene, footage_directory, file_name, is_stale):
    bpy.ops.l2r.add_portrait(filepath=str(footage_directory / file_name), sequence=file_name.endswith("png"))
    digest = read_request(addon, bpy.context.object, 3).compute_digest()
    scene.render.fps_base = 1.001
    request = read_request(addon, bpy.context.object, 3)
    assert (request.compute_digest() != digest) == is_stale
    expected = {"time": pytest.approx(2 * 1.001 / 24, abs=1e-5)} if is_stale else {"index": 2}
    assert {name: value for name, value in request.fields.items() if name in ("time", "index")} == expected


@pytest.mark.parametrize(("release", "expected_index"), [("b68b273", 2), ("2c28016", 1)])
def test_released_portrait_keeps_one_movie_frame_per_scene_frame(addon, footage_directory, release, expected_index):
    bpy.ops.wm.open_mainfile(filepath=str(Path(__file__).parents[2] / "fixtures" / release / "blend" / "scene.blend"))
    portrait = bpy.data.objects["Baked"]
    portrait.l2r.image.source = "MOVIE"  # these releases stored the same settings for a photo and for a movie
    fields = read_request(addon, portrait, 3).fields
    assert fields["index"] == expected_index and "time" not in fields

    portrait.l2r.image = bpy.data.images.load(str(footage_directory / "clip.mp4"))
    assert read_request(addon, portrait, 3).fields["time"] == pytest.approx(expected_index / 24, abs=1e-5)
    portrait.l2r.use_movie_timing = False
    portrait.l2r.image = bpy.data.images.load(str(footage_directory / "hlg.mp4"))
    assert read_request(addon, portrait, 3).fields["index"] == expected_index


def test_hdr_movie_is_accepted_unless_colour_space_is_overridden(addon, footage_directory):
    image = bpy.data.images.load(str(footage_directory / "hlg.mp4"))
    source = addon.scene.footage_source.FootageSource(image)
    assert source.fields["footage"] == {"bytes": (footage_directory / "hlg.mp4").stat().st_size}
    image.colorspace_settings.name = "ACEScg"
    with pytest.raises(addon.utils.errors.UserError, match="colour space ACEScg"):
        addon.scene.footage_source.FootageSource(image)


def test_bake_reports_gap_in_sequence(footage_directory, tmp_path):
    shutil.copytree(footage_directory, tmp_path, dirs_exist_ok=True)
    (tmp_path / "clip é_10.png").unlink()
    bpy.ops.l2r.add_portrait(filepath=str(tmp_path / "clip é_8.png"), sequence=True)
    with pytest.raises(RuntimeError, match="Number 10 is missing"):
        bpy.ops.l2r.bake()
