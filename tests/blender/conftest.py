"""These tests run in Blender's own module, against the built zip and the real backend: `python3 dev.py test`."""

import os
import shutil
import sys
import tempfile

import pytest

USER_RESOURCES_DIRECTORY = os.environ["BLENDER_USER_RESOURCES"] = tempfile.mkdtemp()


def pytest_configure(config):
    config.addinivalue_line("markers", "once: slow, and the same in every release, so run in only one of several")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_cmdline_main():
    """Exit directly: Blender's module hangs at exit while anything refers to it, as pytest's own records do."""
    exit_status = yield
    shutil.rmtree(USER_RESOURCES_DIRECTORY)
    sys.stdout.flush()
    os._exit(exit_status)


@pytest.fixture(scope="session")
def addon():
    """The installed extension's root package."""
    import bpy

    bpy.ops.extensions.package_install_files(
        filepath=os.environ["L2R_ZIP"], repo="user_default", enable_on_install=True
    )
    return sys.modules["bl_ext.user_default.l2r"]


@pytest.fixture(autouse=True)
def scene(addon):
    from scene_helpers import create_test_scene

    return create_test_scene()


@pytest.fixture
def portrait(scene):
    import bpy

    bpy.ops.l2r.add_portrait(filepath=os.environ["L2R_SAMPLE"])
    return bpy.context.view_layer.objects.active


@pytest.fixture
def blend_directory(portrait, tmp_path):
    """The directory, with awkward characters in its name, in which the scene is saved as scene.blend."""
    import bpy

    directory = tmp_path / "shot é #1"
    directory.mkdir()
    bpy.ops.wm.save_as_mainfile(filepath=str(directory / "scene.blend"))
    return directory


@pytest.fixture
def preferences(addon):
    return addon.properties.backend_settings.get_preferences()


@pytest.fixture
def job_state(addon):
    return addon.utils.state.get_state(addon.jobs.state.JobState)


@pytest.fixture
def backend_process(addon):
    return addon.utils.state.get_state(addon.client.backend_process.BackendProcess)
