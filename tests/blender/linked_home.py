"""A separate L2R_HOME that repeats neither the download of the models nor the segmentation."""

import os
from pathlib import Path

SHARED_HOME = Path(os.environ["L2R_HOME"])


def link_models_and_cache(home_directory):
    for name in ("models", "cache"):
        (SHARED_HOME / name).mkdir(exist_ok=True)
        (home_directory / name).symlink_to(SHARED_HOME / name, target_is_directory=True)
