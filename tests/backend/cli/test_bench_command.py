from command_line import run_cli


def test_bench_prints_a_time_for_every_task(capsys, monkeypatch):
    monkeypatch.setattr("l2r.evaluation.benchmarks.engines._LARGE_SIDE_PIXELS", 512)
    assert run_cli("bench", "--engine", "mesh", "--device", "cpu") == 0
    assert capsys.readouterr().out.count(" ms\n") == 9
