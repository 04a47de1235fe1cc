"""A fault during a bake loses no frames, changes no data and does not hang Blender."""

import signal
import subprocess
import sys

import bpy
import pytest
from bake_helpers import start_bake_job
from scene_helpers import get_plane_image, list_datablocks, run_job_timer

FRAME_COUNT = 10

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and mounts")


@pytest.fixture
def running_bake_directory(addon, scene, portrait, tmp_path):
    """The .blend file's directory, once a running bake has written its first frame."""
    scene.frame_end = FRAME_COUNT
    portrait.l2r.keyframe_insert("exposure", frame=1)
    portrait.l2r.exposure = 1
    portrait.l2r.keyframe_insert("exposure", frame=FRAME_COUNT)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
    for _ in range(2):
        bpy.ops.ed.undo_push()
    start_bake_job(addon)
    run_job_timer(addon, until=lambda: any(tmp_path.rglob("*.exr")))
    return tmp_path


def assert_bake_completes(directory):
    bpy.ops.l2r.bake()
    assert len(list(directory.rglob("frame_*.exr"))) == FRAME_COUNT and not any(directory.rglob("*.partial"))


@pytest.mark.parametrize(
    ("fault", "expected_error"),
    [
        pytest.param("kill backend", "backend stopped", marks=pytest.mark.once),
        ("delete portrait", "was removed"),
        ("load file", None),
    ],
)
def test_bake_ends_cleanly_on_fault(
    addon, job_state, backend_process, scene, portrait, blend_directory, fault, expected_error
):
    scene.frame_end = 12
    start_bake_job(addon)
    run_job_timer(addon, until=lambda: any(blend_directory.rglob("*.exr")))
    if fault == "kill backend":
        backend_process.connection.process.kill()
    elif fault == "delete portrait":
        bpy.data.objects.remove(portrait)
    else:
        bpy.ops.wm.revert_mainfile()
    datablocks = list_datablocks()
    run_job_timer(addon)
    assert expected_error in job_state.last_error if expected_error else job_state.last_error == ""
    assert list_datablocks() == datablocks and not any(blend_directory.rglob("*.partial"))


@pytest.mark.once
def test_bake_reports_unwritable_directory(portrait, blend_directory):
    (blend_directory / "l2r_frames").write_text("a file instead of a directory")
    datablocks = list_datablocks()
    with pytest.raises(RuntimeError, match=r"Cannot write frames to .*l2r_frames"):
        bpy.ops.l2r.bake()
    assert list_datablocks() == datablocks


@pytest.mark.once
@linux_only
def test_bake_resumes_after_backend_timeout(addon, job_state, backend_process, running_bake_directory, monkeypatch):
    process, datablocks = backend_process.connection.process, list_datablocks()
    process.send_signal(signal.SIGSTOP)
    with monkeypatch.context() as patch:
        patch.setattr(addon.client.connection, "SILENCE_TIMEOUT_SECONDS", 1)
        run_job_timer(addon)
    assert "did not respond" in job_state.last_error
    assert process.poll() is not None and list_datablocks() == datablocks
    assert_bake_completes(running_bake_directory)


@pytest.mark.once
def test_bake_continues_after_undo(addon, job_state, running_bake_directory):
    bpy.ops.ed.undo()
    run_job_timer(addon)
    assert not job_state.last_error and get_plane_image(bpy.data.objects["astronaut"]).source == "SEQUENCE"


@pytest.mark.once
def test_disabling_addon_ends_bake_and_backend(addon, backend_process, running_bake_directory):
    process, datablocks = backend_process.connection.process, list_datablocks()
    bpy.ops.preferences.addon_disable(module=addon.__name__)
    assert process.poll() is not None and not bpy.app.timers.is_registered(addon.jobs.runner.advance_job)
    assert list_datablocks() == datablocks
    bpy.ops.preferences.addon_enable(module=addon.__name__)
    assert_bake_completes(running_bake_directory)


@pytest.mark.once
@linux_only
def test_bake_reports_full_disk_and_resumes(scene, portrait, tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1200k", "l2r", tmp_path], capture_output=True).returncode:
        pytest.skip("a small disk cannot be mounted without root")
    try:
        scene.frame_end, scene.render.resolution_percentage = FRAME_COUNT, 400
        bpy.ops.l2r.add_orbit()
        bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"), compress=True)
        datablocks = list_datablocks()
        with pytest.raises(RuntimeError, match="No space left"):
            bpy.ops.l2r.bake()
        assert list_datablocks() == datablocks
        subprocess.run(["mount", "-o", "remount,size=50m", tmp_path], check=True)
        assert_bake_completes(tmp_path)
    finally:
        subprocess.run(["umount", "--lazy", tmp_path])


@pytest.mark.once
def test_bake_rejects_too_many_frames(scene, portrait):
    scene.frame_end = 500_000
    with pytest.raises(RuntimeError, match="more than 100000 frames"):
        bpy.ops.l2r.bake()
