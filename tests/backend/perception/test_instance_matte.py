"""The automatic matte keeps the whole person with what they wear, and nothing else."""

import json

import cv2
import numpy as np
import pytest
import skimage
import torch
from PIL import Image

from l2r.io.photo import Photo, read_photo
from l2r.perception import pretrained
from l2r.perception.detection.box import Box
from l2r.perception.group import PhotoGroup

CPU = torch.device("cpu")
# Model-labelled points (x, y) of scikit-image's astronaut.
PERSON_POINTS = {"hair": (225, 35), "collar": (140, 230), "patch": (172, 385), "sleeve": (40, 420), "ring": (150, 500)}
PERSON_POINTS["lining of the collar"] = 152, 186
BACKGROUND_POINTS = {"flag": (50, 150), "shuttle": (420, 150), "wall": (320, 60), "beside neck": (290, 175)}


def compute_alpha(photo):
    return PhotoGroup(photo, CPU).get_matte(0).crop_alpha(Box.from_image(photo.rgb))


@pytest.mark.parametrize("stops", [0, -5])
def test_matte_separates_person_from_clutter(astronaut, stops):
    alpha = compute_alpha(Photo(read_photo(astronaut).rgb * np.float32(2.0**stops)))
    assert [name for name, (x, y) in PERSON_POINTS.items() if alpha[y, x] < 1] == []
    assert [name for name, (x, y) in BACKGROUND_POINTS.items() if alpha[y, x] > 0] == []


def test_object_in_front_of_the_body_leaves_no_hole(hopper):
    image = np.array(Image.open(hopper))
    cup = cv2.resize(skimage.data.coffee()[10:300, 160:420], (130, 145), interpolation=cv2.INTER_AREA)
    is_cup = cv2.ellipse(np.zeros(cup.shape[:2], np.uint8), (65, 66), (58, 62), 0, 0, 360, 1, -1) > 0
    image[430:575, 300:430][is_cup] = cup[is_cup]
    alpha = compute_alpha(read_photo(image))
    assert alpha[430:575, 300:430].min() == 1 and alpha[200, 40] == alpha[200, 470] == 0


def test_second_lift_runs_no_network(astronaut):
    expected = compute_alpha(read_photo(astronaut))
    loaders = pretrained.load_detector, pretrained.load_segmenter
    call_counts = [loader.cache_info()[:2] for loader in loaders]
    assert np.array_equal(compute_alpha(read_photo(np.array(Image.open(astronaut)))), expected)
    assert [loader.cache_info()[:2] for loader in loaders] == call_counts


def test_matte_scores_on_cluttered_photos(shared):
    accuracies = []
    for name, points in json.loads((shared / "real" / "matte" / "points.json").read_text()).items():
        photo = read_photo(shared / "real" / "matte" / name).limit_size(1600)
        group = PhotoGroup(photo, CPU)
        alpha = np.rot90(group.get_matte(0).crop_alpha(Box.from_image(group.photo.rgb)), -group.quarter_turns)
        scale = alpha.shape[1] / 1000
        is_right = [
            (alpha[round(y * scale), round(x * scale)] > 0.5) == (label == "person")
            for label, positions in points.items()
            for x, y in positions
        ]
        accuracies.append(np.mean(is_right))
    assert np.mean(accuracies) >= 0.98 and min(accuracies) >= 0.93
