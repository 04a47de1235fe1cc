import shutil

import numpy as np
import pytest
from light_stage import write_stage

import l2r
from l2r.stage.dataset import Subject, open_stage


@pytest.fixture(scope="module")
def original_directory(tmp_path_factory, portrait):
    return write_stage(tmp_path_factory.mktemp("stage"), portrait, ("ann", "bo"), size=32)


@pytest.fixture
def stage_directory(original_directory, tmp_path):
    return shutil.copytree(original_directory, tmp_path / "data")


@pytest.mark.parametrize("seed", range(12))
def test_damaged_view_is_rejected_by_name(stage_directory, seed):
    rng, path = np.random.default_rng(seed), stage_directory / "bo" / "view_01.safetensors"
    content = bytearray(path.read_bytes())
    damages_header, truncates = seed % 4 == 0, seed % 2 == 1
    byte_index = rng.integers(300 if damages_header else len(content))
    content[byte_index] ^= 1 << rng.integers(8)
    path.write_bytes(content[:byte_index] if truncates else content)
    with pytest.raises(l2r.Error, match=r"bo.view_01\.safetensors is (damaged|missing or truncated)"):
        open_stage(stage_directory)[1].view(1)


@pytest.mark.parametrize(
    ("file_name", "original_text", "replacement", "message"),
    [
        ("stage.json", '"format": 1', '"format": 2', "newer L2R"),
        ("stage.json", '"bo"', '"../bo"', r"stage\.json is damaged"),
        ("stage.json", '"bo"', '"cy"', "lacks the subject cy"),
        ("stage.json", '"lamps"', '"lumps"', r"stage\.json is missing or damaged"),
        ("bo/views.json", "]", "", r"bo.views\.json is missing or damaged"),
    ],
)
def test_damaged_json_is_rejected_by_name(stage_directory, file_name, original_text, replacement, message):
    path = stage_directory / file_name
    path.write_text(path.read_text().replace(original_text, replacement))
    with pytest.raises(l2r.Error, match=message):
        open_stage(stage_directory)


def test_subject_is_reserved_by_name(tmp_path):
    evaluation_names = "Black_F_1_Busi", "White_F_1_Casual", "Asian_M_2_Medi", "LeePerrySmith", "rp_eric_rigged_001"
    training_names = "Black_F_2_Busi", "Asian_M_1_Medi", "generated_0_0002", "harp_player"
    subjects = [Subject(tmp_path / name, np.eye(3), []) for name in evaluation_names + training_names]
    assert tuple(subject.name for subject in subjects if subject.is_reserved) == evaluation_names
