"""Working spaces and OpenColorIO configs other than Blender's default."""

import json
import os
import subprocess
import sys
from pathlib import Path

import bpy
import colour_scenarios
import numpy as np
import pytest
from colour_scenarios import measure_released_bake, measure_scenarios
from scene_helpers import create_test_scene

ACES_CONFIG = "ocio://studio-config-latest"
SCRIPT_PRELUDE = f"""
import json, os, sys, bpy, addon_utils
from pathlib import Path
sys.path.insert(0, {str(Path(colour_scenarios.__file__).parent)!r})
from colour_scenarios import measure_released_bake, measure_scenarios
from scene_helpers import create_test_scene
create_test_scene()
addon, directory = addon_utils.enable("bl_ext.user_default.l2r", default_set=True), Path(sys.argv[1])
"""
SCRIPT_EPILOGUE = """
(directory / "result.json").write_text(json.dumps(result))
os._exit(0)
"""
DECODE_BACKEND_OUTPUT = """
import numpy as np
from bl_ext.user_default.l2r.datablocks import colour_config, colour_spaces
image = bpy.data.images.new("Output", 1, 1)
colour_spaces.assign_linear_colour_space(image)
to_working_space = colour_config.decode_sample_colours(image.colorspace_settings.name)[:3].T
output_matrix = colour_spaces.get_output_matrix() or np.eye(3)
result = [(to_working_space @ output_matrix).tolist(), colour_spaces.get_working_space_matrix()]
"""
REC709_TO_ACESCG = [[0.6131, 0.3395, 0.0474], [0.0702, 0.9164, 0.0135], [0.0206, 0.1096, 0.8698]]
RGBA_MATRIX = np.pad(REC709_TO_ACESCG, (0, 1)) + np.diag([0, 0, 0, 1])
CONFIG = """ocio_profile_version: 2
roles: {{default: wide, scene_linear: wide, data: values, default_byte: log, default_float: wide,
  default_sequencer: wide, color_picking: wide, texture_paint: wide{role}}}
displays: {{monitor: [!<View> {{name: plain, colorspace: wide}}]}}
colorspaces:
  - !<ColorSpace> {{name: wide}}
  - !<ColorSpace> {{name: values, isdata: true}}
  - !<ColorSpace> {{name: log, to_scene_reference: !<ExponentTransform> {{value: 3}}}}
  - !<ColorSpace> {{name: {name}, {transform}}}
"""
CONFIGS = {
    "no Rec. 709 space": CONFIG.format(
        role=", aces_interchange: archive",
        name="archive",
        transform="from_scene_reference: !<BuiltinTransform> {style: ACEScg_to_ACES2065-1}",
    ),
    "no interchange role": CONFIG.format(
        role="",
        name="Utility - Linear - sRGB",
        transform=f"to_scene_reference: !<MatrixTransform> {{matrix: {RGBA_MATRIX.ravel().tolist()}}}",
    ),
}


def run_under_config(config, code, directory):
    """Run `code` in a new Blender whose OpenColorIO config is `config`, and return the value it assigns to `result`."""
    command = [sys.executable, "-c", SCRIPT_PRELUDE + code + SCRIPT_EPILOGUE, directory]
    subprocess.run(command, env=os.environ | {"OCIO": str(config)}, check=True, timeout=600)
    return json.loads((directory / "result.json").read_text())


def assert_same_colours(actual, expected):
    assert actual == {scenario: pytest.approx(colour, rel=0.01) for scenario, colour in expected.items()}


@pytest.fixture(scope="module")
def rec709_colours(addon, tmp_path_factory):
    create_test_scene()
    colours = measure_scenarios(tmp_path_factory.mktemp("rec709"))
    assert np.min(list(colours.values())) > 0.001
    return {scenario: list(colour) for scenario, colour in colours.items()}


@pytest.mark.skipif(bpy.app.version < (5, 0), reason="the working space is fixed")
def test_colours_are_unchanged_in_rec2020_working_space(rec709_colours, tmp_path):
    bpy.ops.wm.set_working_color_space(working_space="Linear Rec.2020")
    assert_same_colours(measure_scenarios(tmp_path), rec709_colours)


@pytest.mark.once
def test_new_and_baked_colours_are_unchanged_under_aces_config(rec709_colours, tmp_path):
    actual = run_under_config(ACES_CONFIG, "result = measure_scenarios(directory) | measure_released_bake()", tmp_path)
    assert_same_colours(actual, rec709_colours | measure_released_bake())


@pytest.mark.once
@pytest.mark.parametrize("config_name", CONFIGS)
def test_backend_output_is_converted_under_incomplete_config(config_name, tmp_path):
    (tmp_path / "config.ocio").write_text(CONFIGS[config_name])
    from_rec709, to_rec709 = run_under_config(tmp_path / "config.ocio", DECODE_BACKEND_OUTPUT, tmp_path)
    assert np.array(from_rec709) == pytest.approx(np.array(REC709_TO_ACESCG), abs=1e-3)
    assert np.array(to_rec709) == pytest.approx(np.linalg.inv(REC709_TO_ACESCG), abs=1e-3)
