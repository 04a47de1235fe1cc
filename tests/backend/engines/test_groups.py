"""`lift_all`, `Group`, and `--face all`."""

import numpy as np
import pytest
import torch
import trimesh
from command_line import run_cli
from group_photo import write_group_photo
from PIL import Image

import l2r
from l2r.core.errors import InputError
from l2r.engines import group_lifting
from l2r.io.photo import read_photo
from l2r.perception.cutout import find_group, find_matte
from l2r.perception.detection.box import Box
from l2r.perception.group_members import Roster, list_members, select_default_members
from l2r.perception.head_fit import create_mean_face
from l2r.perception.people import Person
from l2r.perception.selection import Selection

PHOTO_LOOK = l2r.Look(photo_light=1)
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def group_path(astronaut, tmp_path_factory):
    path = tmp_path_factory.mktemp("group") / "group.png"
    write_group_photo(astronaut, path)
    return path


@pytest.fixture(scope="module")
def members(group_path):
    return l2r.lift_all(group_path, "mesh", device="cpu")


@pytest.fixture(scope="module")
def group_frame(members):
    return l2r.Group(members).render(l2r.Light.uniform(), look=PHOTO_LOOK)


@pytest.fixture
def reuse_members(members, monkeypatch):
    """Make a lift of the group photo return the portraits that the module already has."""
    monkeypatch.setattr(group_lifting, "lift_selection", lambda _, __, selection, *___: members[selection.person_index])


def test_members_share_no_pixel_and_reassemble_the_photo(members, group_frame, group_path):
    assert [member.face_index for member in members] == [0, 1]
    first, second = (member.render(l2r.Light.uniform()).alpha for member in members)
    assert not (first * second).any() and first[120, 175] == 1 and second[100, 330] == 1
    assert group_frame.alpha == pytest.approx(first + second)
    is_opaque = group_frame.alpha == 1
    assert np.abs(group_frame.rgba[..., :3] - read_photo(group_path).rgb)[is_opaque].mean() < 0.003


def test_explicit_photo_camera_gives_the_default_frame(members, group_frame):
    group = l2r.Group(members)
    frame = group.render(l2r.Light.uniform(), l2r.Camera(0, 0, group.distance, group.window), look=PHOTO_LOOK)
    assert np.abs(frame.premultiply_layer(frame.rgba) - group_frame.premultiply_layer(group_frame.rgba)).mean() < 1e-3
    for member_depth in (frame.depth[120, 175], frame.depth[100, 330]):
        assert group.distance - 0.2 < member_depth < group.distance


def test_member_on_the_cameras_side_is_nearer(members):
    group = l2r.Group(members)
    frame = group.render(l2r.Light.uniform(), l2r.Camera(yaw=30, size=(96, 72)))
    left_depth, right_depth = (np.median(half[half > 0]) for half in np.hsplit(frame.depth[:30], 2))
    assert left_depth > right_depth + 0.05 and not frame.held
    assert (frame.albedo[frame.alpha == 1] > 0).any(1).mean() > 0.9


def test_mask_is_divided_between_the_people_whom_it_covers(group_path, members):
    photo, mask = read_photo(group_path), np.full((360, 480), 0.8, np.float32)
    group = find_group(photo, CPU)
    first, second = (find_matte(group, Selection(index, mask, is_group_member=True)).alpha for index in (0, 1))
    assert not (first * second).any() and np.array_equal(first + second, mask)
    assert first[:, :200].all() and second[:, 320:].all()
    mask[:, :260] = 0
    assert list_members(photo, mask, CPU).indices == [1]
    assert np.array_equal(find_matte(group, Selection(1, mask, is_group_member=True)).alpha, mask)


def test_default_members_exclude_passers_by_and_are_bounded():
    def create_people(*face_sizes):
        return [Person(Box(0, 0, 9, 9), create_mean_face(np.zeros(2), size), True) for size in face_sizes]

    assert select_default_members(create_people(100, 90, 50, 20, 8)) == [0, 1, 2]
    assert select_default_members(create_people(*[40] * 50)) == list(range(16))


def test_omitted_and_failed_people_are_reported(group_path, members, monkeypatch, caplog):
    def lift_or_fail(photo, engine, selection, *_):
        if selection.person_index == 0:
            raise InputError("Found no face.")
        return members[1]

    monkeypatch.setattr(group_lifting, "list_members", lambda *_: Roster([0, 1, 2], [0, 1], np.zeros(0)))
    monkeypatch.setattr(group_lifting, "lift_selection", lift_or_fail)
    assert l2r.lift_all(group_path) == [members[1]]
    assert "Left out 1 of 3 people" in caplog.text and "Face 0 is left out: Found no face." in caplog.text
    for faces, message in (([0], "Found no face"), ([1, 3], "no face 3"), ([], "empty"), ([-1], "count from 0")):
        with pytest.raises(InputError, match=message):
            l2r.lift_all(group_path, faces=faces)


def test_photo_without_people_raises():
    with pytest.raises(InputError, match="no person"):
        l2r.lift_all(np.full((64, 64, 3), 128, np.uint8), device="cpu")


def test_relight_writes_the_whole_group(group_path, group_frame, hdri, tmp_path, reuse_members):
    assert run_cli("relight", group_path, "--face", "all", "--hdri", hdri, "-o", tmp_path / "out.png") == 0
    assert np.abs(np.array(Image.open(tmp_path / "out.png"))[..., 3] / 255 - group_frame.alpha).max() < 0.01


def test_export_writes_every_member_in_group_space(group_path, tmp_path, reuse_members):
    assert run_cli("export", group_path, "--face", "all", "-o", tmp_path / "bust.glb") == 0
    left, right = (trimesh.load(tmp_path / f"bust_face_{index}.glb").bounds.mean(0)[0] for index in (0, 1))
    assert left < -0.1 and right > 0.1
    arguments = "export", group_path, "--face", "1,1", "-o", tmp_path / "maps"
    assert run_cli(*arguments) == 0 and run_cli(*arguments) == 1
    assert [path.parent.name for path in tmp_path.glob("maps/*/albedo.png")] == ["face_1"]


def test_commands_for_one_person_reject_a_group(group_path, hdri, tmp_path, capsys):
    with pytest.raises(SystemExit):
        run_cli("match", group_path, "--face", "all", "-o", tmp_path / "light.exr")
    assert "takes one person" in capsys.readouterr().err
    assert run_cli("relight", group_path, "--face", "all", "--crop", "--hdri", hdri, "-o", tmp_path / "out.png") == 1
    assert "--crop shows one person" in capsys.readouterr().err


@pytest.mark.parametrize("face", ["0", "all"])
@pytest.mark.parametrize("option", ["choke", "feather", "despill"])
def test_edge_options_reach_the_selection(group_path, tmp_path, capsys, face, option):
    assert run_cli("export", group_path, "--face", face, f"--{option}", 101, "-o", tmp_path) == 1
    assert f"{option} is 101" in capsys.readouterr().err
