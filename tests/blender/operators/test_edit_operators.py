"""Add Edit and Remove Edit."""

import bpy
import numpy as np
import pytest


@pytest.mark.once
def test_remove_edit_keeps_keyframes_of_other_edits(scene, portrait, tmp_path):
    for name, strength in (("age", 1), ("glass", 2)):
        np.save(tmp_path / name, np.ones(512))
        bpy.ops.l2r.add_edit(filepath=str(tmp_path / f"{name}.npy"))
        portrait.l2r.edits[name].strength = strength
        portrait.l2r.edits[name].keyframe_insert("strength", frame=1)
    bpy.ops.l2r.remove_edit(index=0)
    bpy.ops.l2r.add_edit(filepath=str(tmp_path / "age.npy"))
    scene.frame_set(2)
    assert {edit.name: edit.strength for edit in portrait.l2r.edits} == {"age": 0, "glass": 2}
