import os

import bpy
import pytest
from scene_helpers import create_test_scene, measure_contrast, render_frame


@pytest.fixture(scope="session")
def albedo_contrast(addon):
    """The contrast of the sample's cheeks under a uniform world, which a white sphere does not have."""
    create_test_scene()
    bpy.ops.l2r.add_portrait(filepath=os.environ["L2R_SAMPLE"])
    bpy.ops.l2r.relight()
    return measure_contrast(render_frame())
