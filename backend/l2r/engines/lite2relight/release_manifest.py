"""The description of the authors' released checkpoints, which ships in reference/tensors.json."""

import json
from functools import cache
from pathlib import Path
from typing import Any

REFERENCE_DIRECTORY = Path(__file__).with_name("reference")


@cache
def read_release_manifest() -> dict[str, Any]:
    """Return, for every part, its file name ("file"), its settings ("init_kwargs") and its tensors ("tensors")."""
    checkpoints: dict[str, Any] = json.loads((REFERENCE_DIRECTORY / "tensors.json").read_text())["checkpoints"]
    return checkpoints
