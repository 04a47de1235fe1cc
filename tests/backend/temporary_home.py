"""A separate L2R_HOME for tests that import weights. Importing the fixture applies it to a module's tests."""

import shutil

import pytest

from l2r.io import model_files


def create_linked_home(home_directory):
    """Create a home that shares the current one's pretrained models and cached results, and return it."""
    home_directory.mkdir()
    for name in ("models", "cache"):
        shared_directory = model_files.get_home_directory() / name
        shared_directory.mkdir(parents=True, exist_ok=True)
        (home_directory / name).symlink_to(shared_directory.resolve(), target_is_directory=True)
    return home_directory


@pytest.fixture(autouse=True)
def temporary_home(tmp_path, monkeypatch):
    """Point L2R_HOME at a new directory without imported weights."""
    monkeypatch.setenv("L2R_HOME", str(create_linked_home(tmp_path / "home")))
    yield
    shutil.rmtree(tmp_path)  # pytest retains tmp_path, and full-size weights are too large for that
