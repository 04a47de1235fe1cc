"""The window that contains a person from every view."""

import numpy as np
from PIL import Image

import l2r


def test_bounds_of_an_outstretched_arm_stay_near_its_length(astronaut):
    photo, mask = Image.new("RGB", (480, 200), "grey"), np.zeros((200, 480), np.uint8)
    photo.paste(Image.open(astronaut).resize((200, 200)))
    mask[10:, 55:125] = mask[120:150, 55:450] = 255
    portrait = l2r.lift(photo, "mesh", mask, device="cpu")
    assert portrait.window.right > 1.2
    assert 0.9 < portrait.bounds.right / portrait.window.right < 1.5
