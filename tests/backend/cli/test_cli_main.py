import subprocess
import sys

import pytest


def test_help_imports_no_heavy_module():
    script = """
import sys
from l2r.cli.main import build_parser
build_parser().format_help()
print(sorted({"msgspec", "numpy", "torch", "tqdm"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


@pytest.mark.parametrize(
    ("dependency", "arguments"),
    [("meshopt", ["stage"]), ("pytorch_lightning", ["train", "ot3", "data"])],
)
def test_missing_extra_is_reported_in_one_line(dependency, arguments, tmp_path):
    script = f"import sys; sys.modules[{dependency!r}] = None; from l2r.cli.main import main; sys.exit(main())"
    command = [sys.executable, "-c", script, *arguments, "-o", "output"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 1 and result.stderr.count("\n") == 1 and 'pip install ".[train]"' in result.stderr
