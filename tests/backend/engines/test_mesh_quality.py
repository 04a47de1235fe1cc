"""Quality gates for the mesh engine, just under its measured scores."""

import json
import subprocess
import sys
from functools import cache

import numpy as np

import l2r


def test_mesh_engine_scores_against_ray_traced_ground_truth(shared, tmp_path):
    ground_truth_directory, lift_photo = shared / "truth", cache(l2r.lift)
    cases = json.loads((ground_truth_directory / "cases.json").read_text())["cases"]
    for case in cases:
        target, portrait = case["target"], lift_photo(ground_truth_directory / case["source"]["photo"])
        light = l2r.Light.from_hdri(shared / "hdri" / target["hdri"], target["rotation_z_degrees"], target["strength"])
        portrait.render(light, l2r.Camera.orbit(target["yaw"], target["pitch"])).save(tmp_path / f"{case['id']}.png")
    command = [sys.executable, shared / "tools/score.py", ground_truth_directory, tmp_path, "--json"]
    scores = json.loads(subprocess.check_output(command))
    matte_ious = [scores[case["id"]]["matte_iou"] for case in cases if case["same_view"]]
    dark_skin_psnr, other_psnr = (
        np.mean([scores[case["id"]]["psnr_no_gain"] for case in cases if case["id"].startswith("ava") == is_dark])
        for is_dark in (True, False)
    )
    print({view: scores[view] for view in ("source_view", "novel_view")})
    print(f"PSNR without gain: dark skin {dark_skin_psnr:.2f} dB, others {other_psnr:.2f} dB")
    print(f"matte IoU: mean {np.mean(matte_ious):.4f}, minimum {min(matte_ious):.4f}")

    assert scores["source_view"]["psnr"] >= 23.3 and scores["source_view"]["psnr_no_gain"] >= 20.8
    assert scores["source_view"]["ssim"] >= 0.85
    assert scores["novel_view"]["psnr"] >= 22.4 and scores["novel_view"]["ssim"] >= 0.77
    assert np.mean(matte_ious) >= 0.99 and min(matte_ious) >= 0.975
    assert abs(dark_skin_psnr - other_psnr) <= 1.4
