"""Releasing the GPU, on request and after the idle timeout."""

import bpy
import pytest


@pytest.mark.once
@pytest.mark.parametrize("trigger", ["operator", "timeout"])
def test_releasing_gpu_stops_backend_until_next_job(addon, backend_process, portrait, trigger):
    release_idle_gpu = addon.jobs.idle_timers.release_idle_gpu
    addon.pipeline.backend_session.connect_backend()
    backend_process.record_device("cuda (a GPU)")
    bpy.ops.l2r.relight()
    process = backend_process.connection.process
    assert bpy.app.timers.is_registered(release_idle_gpu)
    {"operator": bpy.ops.l2r.free_gpu, "timeout": release_idle_gpu}[trigger]()
    assert process.poll() is not None and not backend_process.holds_gpu
    assert bpy.ops.l2r.relight() == {"FINISHED"}
