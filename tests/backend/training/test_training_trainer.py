import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest
from training_logs import read_flat_weights

import l2r
from l2r.cli.main import main
from l2r.training.relighter import RelighterTask


def test_interrupted_run_resumes_exactly_and_rejects_another_seed(build_train_command, tmp_path, monkeypatch, capsys):
    uninterrupted_directory, resumed_directory = tmp_path / "uninterrupted", tmp_path / "resumed"
    assert main(build_train_command(uninterrupted_directory)) == 0
    compute_losses, executed_steps = RelighterTask.losses, []

    def fail_once_at_step_3(task, batch):
        executed_steps.append(task.global_step)
        if executed_steps == [0, 1, 2, 3]:
            raise l2r.Error("interrupted")
        return compute_losses(task, batch)

    monkeypatch.setattr(RelighterTask, "losses", fail_once_at_step_3)
    assert [main(build_train_command(resumed_directory)) for _ in range(3)] == [1, 0, 0]
    assert executed_steps == [0, 1, 2, 3, 2, 3]
    assert read_flat_weights(resumed_directory).equal(read_flat_weights(uninterrupted_directory))
    assert main(build_train_command(resumed_directory, "--seed", 1)) == 1
    assert "differs in its seed" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="it kills a process group")
def test_killed_two_process_run_resumes_and_matches_one_process(build_train_command, initial_weights, tmp_path):
    parallel_directory, serial_directory = tmp_path / "parallel", tmp_path / "serial"
    arguments = build_train_command(parallel_directory, "--steps", 10, "--processes", 2, "--batch", 1)
    command, environment = [sys.executable, "-m", "l2r", *arguments], os.environ | {"OMP_NUM_THREADS": "1"}
    with subprocess.Popen(command, start_new_session=True, env=environment) as process:
        while process.poll() is None and not (parallel_directory / "checkpoint.ckpt").exists():
            time.sleep(0.01)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    assert (parallel_directory / "checkpoint.ckpt").exists() and not (parallel_directory / "model.json").exists()
    for directory in (parallel_directory, serial_directory):
        assert main(build_train_command(directory, "--steps", 10)) == 0
    serial_weights = read_flat_weights(serial_directory)
    update_norm = (serial_weights - read_flat_weights(initial_weights)).norm()
    assert (read_flat_weights(parallel_directory) - serial_weights).norm() < 0.01 * update_norm


def test_checkpoint_cannot_execute_code(build_train_command, tmp_path, capsys):
    class CreatesDirectoryWhenUnpickled:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "executed"),)

    (tmp_path / "checkpoint.ckpt").write_bytes(pickle.dumps(CreatesDirectoryWhenUnpickled(), 2))
    assert main(build_train_command(tmp_path)) == 1 and "checkpoint.ckpt is damaged" in capsys.readouterr().err
    assert not (tmp_path / "executed").exists()


def test_training_does_not_overwrite_weights(build_train_command, initial_weights, capsys):
    assert main(build_train_command(initial_weights)) == 1 and "would be lost" in capsys.readouterr().err


def test_training_names_missing_view_before_writing(training_data, tmp_path, capsys):
    (shutil.copytree(training_data, tmp_path / "data") / "ann" / "view_01.safetensors").unlink()
    assert main(["train", "reconstruction", str(tmp_path / "data"), "-o", str(tmp_path / "run")]) == 1
    assert "view_01.safetensors is missing" in capsys.readouterr().err and not (tmp_path / "run").exists()
