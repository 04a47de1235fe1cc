"""Masks and corrections in requests."""

import io

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms

from l2r.core.errors import InputError
from l2r.core.types import ignore_progress
from l2r.imaging.colour import srgb_to_linear
from l2r.io.photo import Photo
from l2r.protocol import Message
from l2r.server.matte_preview import MattePreviewer
from l2r.server.requests import decode_selection

MASK = np.random.default_rng(0).integers(0, 256, (6, 8), np.uint8)
STORED_MASK = np.rot90(MASK)  # for EXIF orientation 6


def encode_rotated_mask():
    exif, buffer = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = 6
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(STORED_MASK).convert("RGB").save(buffer, "png", exif=exif, icc_profile=profile)
    return np.frombuffer(buffer.getvalue(), np.uint8)


@pytest.mark.parametrize("state", ["file", "edited", "edited and linearised"])
def test_mask_has_its_stored_values_upright(state):
    arrays, is_linearised = {"mask_file": encode_rotated_mask()}, state == "edited and linearised"
    if state != "file":
        values = srgb_to_linear(STORED_MASK) if is_linearised else STORED_MASK / np.float32(255)
        arrays["mask_pixels"] = np.dstack([values] * 3 + [np.ones_like(values)])
    request = Message("lift", 1, {"mask_suffix": ".png", "mask_decoded_as_srgb": is_linearised}, arrays)
    np.testing.assert_allclose(decode_selection(request).mask, MASK / 255, atol=1e-3)
    assert decode_selection(request, Photo(np.zeros((60, 80, 3)))).mask.shape == (60, 80)
    with pytest.raises(InputError, match="8 x 6 but the photo is 60 x 80"):
        decode_selection(request, Photo(np.zeros((80, 60, 3))))


def test_matte_request_corrects_a_rotated_photo_in_its_own_orientation(astronaut):
    previewer, pixels = MattePreviewer(), np.rot90(np.array(Image.open(astronaut)))

    def request_matte(arrays, **fields):
        return previewer.render_matte(
            Message("matte", 1, {"key": "a", "device": "cpu"} | fields, arrays), ignore_progress
        )

    assert request_matte({}) == ({"known": False}, {})
    automatic = request_matte({"pixels": pixels})[1]["pixels"]
    assert np.array_equal(automatic[..., :3], pixels) and automatic[100, 440, 3] == 0
    click = {"points": [[440 / 512, 100 / 512]], "is_removal": False}
    labels = np.zeros((256, 256), np.uint8)
    labels[170:176, 190:196] = 2  # on the patch
    corrected = request_matte({"strokes": labels}, corrections=[click])[1]["pixels"]
    assert corrected[180, 420, 3] == 255 and automatic[360, 370, 3] == 255 and corrected[360, 370, 3] == 0
    assert request_matte({}, choke=3)[1]["pixels"][..., 3].sum() < 0.98 * automatic[..., 3].sum()
