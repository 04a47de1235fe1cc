import os
import shutil
import sys

import numpy as np
import pytest

import l2r
from l2r.cli.main import main
from l2r.imaging.colour import linear_to_srgb_bytes
from l2r.io.hdr import write_exr
from l2r.io.model_files import SAMPLE_PHOTO_PATH
from l2r.io.photo import read_photo
from l2r.perception.detection.faces import detect_faces
from l2r.perception.detection.landmarks import LEFT_EYE, RIGHT_EYE
from l2r.perception.head_fit import load_head_model
from l2r.scene.equirectangular import compute_fibonacci_directions, compute_map_directions
from l2r.stage.alignment import import_aligned_person
from l2r.stage.cycles import open_cycles
from l2r.stage.dataset import open_stage, read_manifest
from l2r.stage.relighting import lamp_weights, relight
from l2r.training.cutouts import extract_training_cutout

needs_cycles = pytest.mark.skipif("L2R_BLENDER_PYTHON" not in os.environ, reason="L2R_BLENDER_PYTHON is not set")
LIGHT_DIRECTIONS = compute_fibonacci_directions(150)
SMALL_OPTIONS = "--size", "32", "--lights", "12", "--cameras", "2", "--samples", "2", "--framing", "head"


@pytest.fixture(scope="module")
def scan_path(tmp_path_factory):
    """The sample's fitted head with the photo as its texture: in centimetres, off centre and facing sideways."""
    directory, photo = tmp_path_factory.mktemp("scan"), read_photo(SAMPLE_PHOTO_PATH)
    head, (height, width) = extract_training_cutout(photo).head, photo.rgb.shape[:2]
    x, y, z = head.vertices.numpy().T
    scale = head.pixels_per_metre / (1 - z / head.distance)
    uvs = np.column_stack([(head.centre[0] + x * scale) / width, 1 - (head.centre[1] - y * scale) / height])
    lines = ["mtllib head.mtl", "usemtl skin", "s 1"]
    lines += ["v {} {} {}".format(*vertex) for vertex in 100 * np.column_stack([z, y + 1.6, -x])]
    lines += ["vt {} {}".format(*uv) for uv in uvs]
    lines += ["f {0}/{0} {1}/{1} {2}/{2}".format(*triangle) for triangle in load_head_model().triangles.T.numpy() + 1]
    (directory / "é head.obj").write_text("\n".join(lines))
    (directory / "head.mtl").write_text("newmtl skin\nNs 250\nmap_Kd skin.jpg\n")
    shutil.copy(SAMPLE_PHOTO_PATH, directory / "skin.jpg")
    return directory / "é head.obj"


def compute_srgb_psnr(first, second, mask):
    error = linear_to_srgb_bytes(first) / 255 - linear_to_srgb_bytes(second) / 255
    return -10 * np.log10(np.square(error[mask]).mean())


def detect_face_over_grey(image, matte):
    return detect_faces(linear_to_srgb_bytes(image + 0.3 * (1 - matte[..., None])))[0]


@needs_cycles
def test_imported_model_is_aligned_and_olat_sum_matches_direct_render(scan_path, tmp_path):
    lobe_directions, hdri_path = [[0.8, 0, -0.6], [-0.6, -0.8, -0.8], [0, 0.6, 0]], tmp_path / "soft.exr"
    radiance = 0.2 + np.exp(3 * (compute_map_directions(64) @ lobe_directions - 1)) * [4, 2, 3]
    write_exr(hdri_path, radiance.astype(np.float32), ["R", "G", "B"])
    window = l2r.Window(-0.16, 0.16, -0.19, 0.13)
    camera = l2r.Camera(20, 10, 1.0, window, (40, 40))
    with open_cycles() as cycles:
        import_aligned_person(cycles, scan_path, 0)
        frontal = cycles.render_under_world(l2r.Camera(0, 0, 1.0, window, (128, 128)), 8)
        view = cycles.render_olat(camera, LIGHT_DIRECTIONS, 6, 4)
        direct_render = cycles.render_under_world(camera, 512, hdri_path, 70).olat[0]

    landmarks = detect_face_over_grey(frontal.olat[0], frontal.matte).landmarks
    left_eye, right_eye = landmarks[LEFT_EYE, :2].mean(0), landmarks[RIGHT_EYE, :2].mean(0)
    column, row = ((left_eye + right_eye) / 2).astype(int)
    assert (column, row) == pytest.approx((64, 55), abs=6)
    assert (right_eye - left_eye)[0] * window.width / 128 == pytest.approx(0.068, abs=0.01)
    assert frontal.depth[row, column] == pytest.approx(0.9, abs=0.02) and frontal.depth[0, 0] == 0
    assert frontal.normals[row - 14, column, 2] > 0.8 and frontal.normals[row + 14, column + 22, 0] > 0.4
    assert frontal.albedo[row - 14, column] == pytest.approx(frontal.olat[0, row - 14, column], abs=0.12)

    def measure_psnr(rotation_degrees):
        weights = lamp_weights(l2r.Light.from_hdri(hdri_path, rotation_degrees), LIGHT_DIRECTIONS)
        return compute_srgb_psnr(relight(view.olat, weights), direct_render, view.matte > 0.5)

    print(f"Eq. 1 against Cycles: {measure_psnr(70):.1f} dB")
    assert measure_psnr(70) >= 40
    assert measure_psnr(40) < 32


@needs_cycles
def test_stage_parts_and_resumed_run_write_equal_data(scan_path, tmp_path, capsys):
    copied_path = shutil.copytree(scan_path.parent, tmp_path / "second") / scan_path.name
    other_path, output_directory = copied_path.rename(copied_path.with_stem("other")), tmp_path / "data"
    command = ["stage", *SMALL_OPTIONS, "--people", str(scan_path), str(other_path), "-o", str(output_directory)]
    assert main([*command, "--part", "2/2"]) == 0
    with pytest.raises(l2r.Error, match="lacks the subject é_head"):
        open_stage(output_directory)
    (subject,) = open_stage(output_directory, unfinished=True)
    original = subject.view(1)
    assert original.olat.shape == (12, 32, 32, 3) and original.olat.max() > 0.05 and original.camera.yaw != 0

    (subject.directory / "views.json").unlink()  # as if the process had been killed while writing the subject
    assert main(command) == 0 and "2 rendered" in capsys.readouterr().out
    assert np.allclose(open_stage(output_directory)[1].view(1).olat, original.olat, atol=1e-3)
    assert main(command) == 0 and "all done" in capsys.readouterr().out
    assert main([*command, "--size", "48"]) == 1
    assert "made with size 32, not 48" in capsys.readouterr().err


@needs_cycles
def test_import_error_names_the_model(tmp_path):
    (tmp_path / "broken.fbx").write_text("not a model")
    with open_cycles() as cycles, pytest.raises(l2r.Error, match=r"Cannot import .*broken\.fbx"):
        import_aligned_person(cycles, tmp_path / "broken.fbx", 0)


@needs_cycles
def test_generated_person_is_deterministic_and_has_a_face(tmp_path):
    generator = pytest.importorskip("l2r.stage.people.generator", reason="the people extra is not installed")
    assert np.array_equal(generator.generate_person(1).vertices, generator.generate_person(1).vertices)
    options = "--size", "96", "--cameras", "1", "--generate", "1"
    assert main(["stage", *SMALL_OPTIONS, *options, "-o", str(tmp_path)]) == 0
    (subject,) = open_stage(tmp_path)
    view = subject.view()
    image = relight(view.olat, lamp_weights(l2r.Light.uniform(), subject.lamps))
    assert detect_face_over_grey(image, view.matte).centre == pytest.approx((48, 50), abs=12)


def test_stage_reports_interpreter_without_bpy(scan_path, tmp_path, capsys):
    assert main(["stage", "--people", str(scan_path), "-o", str(tmp_path), "--blender", sys.executable]) == 1
    assert "No module named 'bpy'" in capsys.readouterr().err


def test_stage_rejects_oversized_data_set_and_drops_unrendered_subjects(scan_path, tmp_path, capsys):
    for index in range(2000):
        (tmp_path / f"{index}.obj").touch()
    command = ["stage", "-o", str(tmp_path / "data"), "--size", "1024", "--lights", "512", "--people"]
    assert main([*command, str(tmp_path)]) == 1 and "GB; free some space" in capsys.readouterr().err
    assert main([*command, str(scan_path), "--blender", str(tmp_path / "missing_python")]) == 1
    assert read_manifest(tmp_path / "data").subjects == ["é_head"]
