"""The extension zip: validation, enabling and upgrading."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import bpy


def test_zip_is_a_valid_extension():
    scripts = Path(bpy.utils.system_resource("SCRIPTS"))
    tags = next((scripts / "modules" / "_bpy_internal" / "extensions").glob("tags.py"))
    tool = scripts / "addons_core" / "bl_pkg" / "cli" / "blender_ext.py"
    assert (
        subprocess.run([sys.executable, tool, "validate", os.environ["L2R_ZIP"], "--valid-tags", tags]).returncode == 0
    )


def test_enabling_needs_no_numpy():
    code = "import bpy, os, sys; sys.modules['numpy'] = None\n"
    code += "bpy.ops.preferences.addon_enable(module=sys.argv[1]); os._exit(0)"
    assert subprocess.run([sys.executable, "-c", code, "bl_ext.user_default.l2r"], timeout=120).returncode == 0


def test_upgrade_keeps_preferences_and_marks_the_backend_outdated(tmp_path):
    """Runs in a separate Blender process, since it replaces the add-on's modules."""
    newer = tmp_path / "newer.zip"
    with zipfile.ZipFile(os.environ["L2R_ZIP"]) as old, zipfile.ZipFile(newer, "w") as new:
        for name in old.namelist():
            content = old.read(name).replace(b'\nversion = "0.', b'\nversion = "9.')
            new.writestr(name, content + b"\n" * name.endswith(".whl"))
    variables = {name: value for name, value in os.environ.items() if name != "L2R_HOME"}
    variables["BLENDER_USER_RESOURCES"] = str(tmp_path)
    result = subprocess.run([sys.executable, "-c", UPGRADE, os.environ["L2R_ZIP"], newer], env=variables, timeout=120)
    assert result.returncode == 0


UPGRADE = """
import atexit, bpy, json, os, sys
atexit.register(os._exit, 1)
def install(path):
    bpy.ops.extensions.package_install_files(filepath=path, repo="user_default", enable_on_install=True)
    return sys.modules["bl_ext.user_default.l2r"]
addon = install(sys.argv[1])
addon.properties.backend_settings.get_preferences().device, first = "cpu", addon.properties.locations.get_installation()
python = addon.client.provision.get_interpreter_path(first.home / "env-a")
python.parent.mkdir(parents=True), python.touch()
record = {"format": 2, "environment": "env-a"} | first._compute_digests()
(first.home / "backend.json").write_text(json.dumps(record))
assert first.find_interpreter() == python
addon = install(sys.argv[2])
assert addon.properties.backend_settings.get_preferences().device == "cpu"
assert addon.properties.locations.get_installation().is_outdated()
os._exit(0)
"""
