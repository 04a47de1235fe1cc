"""The lock that allows one set-up at a time in a home directory."""

import pytest

pytestmark = pytest.mark.once


def test_set_up_rejects_concurrent_set_up(addon, tmp_path):
    for name in ("l2r.whl", "uv.lock"):
        (tmp_path / name).touch()
    first, second = (addon.client.installer.Installation(tmp_path, tmp_path / "l2r.whl").install() for _ in range(2))
    next(first)
    with pytest.raises(addon.utils.errors.UserError, match="Another Blender is setting up"):
        next(second)
    assert len(list(tmp_path.glob("env-*"))) == 1
    first.close()


def test_lock_distinguishes_write_error_from_contention(addon, tmp_path):
    with pytest.raises(addon.utils.errors.UserError, match="Cannot write"), addon.client.installer._hold_lock(tmp_path):
        pass
