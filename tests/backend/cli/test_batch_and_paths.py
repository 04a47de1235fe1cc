"""File names on the command line, and batches that resume or write into their input."""

import os
import shutil
import sys

import pytest
from command_line import run_cli

from l2r.cli.main import build_parser

NON_UTF8_NAME = os.fsdecode(b"caf\xe9")


@pytest.fixture
def lifted_paths(portrait, monkeypatch):
    """The photos that commands lift. All give the session's portrait, which saves lifting it again."""
    paths = []
    monkeypatch.setattr("l2r.cli.portraits.lift", lambda path, *_, **__: paths.append(path) or portrait)
    return paths


def create_directory(path, source_path, *names):
    path.mkdir()
    for name in names:
        shutil.copy(source_path, path / name)
    return path


@pytest.mark.parametrize("frame_format", ["png", "exr"])
def test_batch_into_its_input_never_relights_its_results(frame_format, lifted_paths, hopper, hdri, tmp_path):
    directory = create_directory(tmp_path / "photos", hopper, "a.jpg")
    command = "relight", directory, "--hdri", hdri, "-o", directory / ".." / "photos", "--format", frame_format
    assert run_cli(*command) == run_cli(*command) == 0
    shutil.copy(hopper, directory / "b.jpg")
    assert run_cli(*command) == 0 and run_cli(*command, "--exposure", 1) == 1
    assert [path.name for path in lifted_paths] == ["a.jpg", "b.jpg"]

    result_path = directory / f"a.{frame_format}"
    expected = result_path.read_bytes()
    result_path.write_bytes(expected[: len(expected) // 2])
    assert run_cli(*command) == 0 and result_path.read_bytes() == expected
    assert run_cli(*command, "--exposure", 1, "--overwrite") == 0 and result_path.read_bytes() != expected
    assert {path.suffix for path in lifted_paths} == {".jpg"} and len(list(directory.iterdir())) == 4


def test_batch_never_overwrites_an_input(astronaut, hdri, tmp_path, capsys):
    directory = create_directory(tmp_path / "photos", astronaut, "a.png")
    assert run_cli("relight", directory, "--hdri", hdri, "-o", directory / "new" / "..", "--overwrite") == 1
    assert "would be lost" in capsys.readouterr().err and (directory / "a.png").read_bytes() == astronaut.read_bytes()


@pytest.mark.skipif(sys.platform != "linux", reason="other file systems reject such names")
def test_batch_gives_long_ambiguous_and_non_utf8_names_one_result_each(lifted_paths, hopper, hdri, tmp_path, capsys):
    photos = create_directory(tmp_path / "photos", hopper, "a.jpg", "a+b.jpg", f"{'é' * 125}.jpg")
    hdris = create_directory(tmp_path / NON_UTF8_NAME, hdri, f"b+{NON_UTF8_NAME}.exr", f"{NON_UTF8_NAME}.exr")
    command = "relight", photos, "--hdri", hdris, "-o", hdris, "--format", "exr"
    assert run_cli(*command) == run_cli(*command) == 0
    assert len(list(hdris.iterdir())) == 2 + 6 and len(lifted_paths) == 3
    assert r"caf\udce9" in capsys.readouterr().out


@pytest.mark.parametrize("long_option", ["photo", "--hdri", "-o"])
@pytest.mark.parametrize("command", ["relight", "orbit", "footage"])
def test_name_over_255_bytes_is_reported_in_one_line(command, long_option, astronaut, hdri, tmp_path, capsys):
    paths = {"photo": astronaut, "--hdri": hdri, "-o": tmp_path / "out.png", long_option: tmp_path / f"{'x' * 256}.png"}
    assert run_cli(command, paths["photo"], "--hdri", paths["--hdri"], "-o", paths["-o"], "--device", "cpu") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "x" * 256 in line and not any(tmp_path.iterdir())


def test_export_takes_a_name_with_a_dot_for_a_directory(lifted_paths, astronaut, tmp_path):
    assert run_cli("export", astronaut, "-o", tmp_path / "textures v1.2") == 0
    assert (tmp_path / "textures v1.2" / "albedo.png").is_file()


def test_path_options_expand_the_home_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    options = ["--output=~/a", "--reference=~/b", "--blend", "~/c", "0.5", "--edit", "~/d", "-1", "--mask=./~"]
    arguments = build_parser().parse_args(["relight", "~/e", *options])
    paths = arguments.output, arguments.reference, arguments.blend[0], arguments.edit[0][0], arguments.photo
    assert paths == tuple(tmp_path / name for name in "abcde") and str(arguments.mask) == "~"
    arguments = build_parser().parse_args(["train", "ot3", "~/a", "--output=~/b"])
    assert (*arguments.data, arguments.output) == (tmp_path / "a", tmp_path / "b")
