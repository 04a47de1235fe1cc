"""An unusable weights.json affects only the lite2relight engine."""

import pytest
from command_line import run_cli
from temporary_home import temporary_home  # noqa: F401

import l2r
from l2r.engines.lite2relight import store
from l2r.engines.registry import choose_automatic_engine
from l2r.protocol import Message
from l2r.server.session import Session


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "damaged"), (b"\xff\xfe", "damaged"), (b'{"format": 1}', "damaged"), (b'{"format": 99}', "newer L2R")],
)
def test_unusable_record_fails_only_the_named_engine(content, cause, astronaut, caplog, capsys):
    store.get_store_directory().mkdir()
    (store.get_store_directory() / "weights.json").write_bytes(content)
    assert choose_automatic_engine() == "mesh" and cause in caplog.text
    with pytest.raises(l2r.Error, match=cause):
        l2r.lift(astronaut, "lite2relight")
    assert run_cli("doctor") == 0 and cause in capsys.readouterr().out
    for engine in ("auto", "ot3"):
        request = Message("lift", 1, {"key": "a", "engine": engine})
        assert Session(None).handle_request(request, None)[0] == {"known": False}
