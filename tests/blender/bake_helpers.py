"""Starting bakes, and inspecting their files."""

from pathlib import Path

import bpy
from scene_helpers import get_plane_image, list_datablocks

RELEASED_PROJECT = Path(__file__).parents[1] / "fixtures" / "2c28016" / "blend"


def start_bake_job(addon):
    """Start a bake as a click does; `run_job_timer` advances it."""
    addon.jobs.runner.start_job(addon.pipeline.bake.bake_portrait(bpy.context), "Bake")


def get_frame_inodes(directory):
    """Return the inode of every EXR file below `directory`, by file name. A reused frame keeps its inode."""
    return {path.name: path.stat().st_ino for path in directory.rglob("*.exr")}


def get_bake_directory(portrait):
    return Path(bpy.path.abspath(get_plane_image(portrait).filepath)).parent


def get_baked_inodes(portrait):
    """Return `get_frame_inodes` of the bake that the portrait shows."""
    return get_frame_inodes(get_bake_directory(portrait))


def count_datablocks():
    """Return the number of datablocks by kind."""
    return {kind: len(names) for kind, names in list_datablocks()[0].items()}
