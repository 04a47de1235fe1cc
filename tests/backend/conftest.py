from pathlib import Path

import matplotlib
import numpy as np
import pytest
import skimage

import l2r
from l2r.io.hdr import write_exr
from l2r.scene.equirectangular import compute_map_directions
from l2r_models.allocator import reuse_freed_memory


def pytest_configure():
    """Tune the allocator as the command line does; the library leaves that to its host process."""
    reuse_freed_memory()


@pytest.fixture(scope="session")
def astronaut():
    return Path(skimage.__file__).parent / "data" / "astronaut.png"


@pytest.fixture(scope="session")
def hopper():
    return Path(matplotlib.get_data_path()) / "sample_data" / "grace_hopper.jpg"


@pytest.fixture(scope="session")
def shared():
    """The directory of reference photos and ground-truth renders beside the checkout."""
    directory = Path(__file__).parents[3] / "shared"
    if not (directory / "truth").is_dir():
        pytest.skip("the reference photos and renders are not beside this checkout")
    return directory


@pytest.fixture(scope="session")
def portrait(astronaut):
    return l2r.lift(astronaut, device="cpu")


@pytest.fixture(scope="session")
def make_sun_map():
    """A factory of environment maps: a sky of radiance 0.1, plus 300 within 0.05 radians of `direction`."""

    def make_map(direction, height=128):
        cosine = compute_map_directions(height) @ (np.array(direction) / np.linalg.norm(direction))
        return np.repeat(0.1 + 300 * (cosine > np.cos(0.05))[..., None], 3, axis=2).astype(np.float32)

    return make_map


@pytest.fixture(scope="session")
def hdri(tmp_path_factory, make_sun_map):
    path = tmp_path_factory.mktemp("hdri") / "sun.exr"
    write_exr(path, make_sun_map((1, -1, 0.5)), ["R", "G", "B"])
    return path
