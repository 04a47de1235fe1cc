"""The forms of a mask for footage, and their errors."""

import numpy as np
import pytest
from PIL import Image
from synthetic_footage import open_frames, write_movie

from l2r.core.errors import InputError
from l2r.io.mask_clips import open_mask_clip

SHAPE = 32, 48


def create_masks(count):
    """Return 8-bit masks with a white, a mid-grey and a black band, which move with the index."""
    columns = np.arange(SHAPE[1])
    rows = [np.select([columns < 8 * (index + 1), columns < 8 * (index + 2)], [255, 128]) for index in range(count)]
    return [np.tile(row[:, None], (SHAPE[0], 1, 3)).astype(np.uint8) for row in rows]


@pytest.mark.parametrize("form", ["movie", "directory", "paths", "arrays", "alpha", "still"])
def test_every_form_gives_stored_grey_level(form, tmp_path):
    masks = create_masks(3)
    paths = [tmp_path / f"mask {number}.png" for number in (9, 10, 11)]
    for mask, path in zip(masks, paths, strict=True):
        Image.fromarray(np.dstack([255 - mask, mask[..., 0]]) if form == "alpha" else mask).save(path)
    sources = {"directory": tmp_path, "paths": paths, "arrays": masks, "alpha": tmp_path, "still": str(paths[1])}
    clip = open_mask_clip(sources.get(form) or write_movie(tmp_path / "mask.mp4", masks))
    assert clip.frame_count == (None if form == "still" else 3)
    coverage = clip.read_mask(1, SHAPE)
    assert coverage == pytest.approx(masks[1][..., 0] / 255, abs=0.01)
    assert not coverage[:, 24:].any()


@pytest.mark.parametrize(
    ("masks", "message"),
    [
        (create_masks(2), "has 2 frames but the footage .* has 3"),
        (create_masks(4), "has 4 frames but the footage .* has 3"),
        ([], "has 0 frames"),
        (create_masks(1)[0][:, :32], "The mask is 32 x 32 but the footage is 48 x 32"),
    ],
)
def test_mismatched_mask_fails_before_first_preview(masks, message):
    with pytest.raises(InputError, match=message):
        next(open_mask_clip(masks).apply_to_previews(open_frames(create_masks(3))))
