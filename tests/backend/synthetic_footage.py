"""Synthetic footage for tests: frames from a still photo, and movie files."""

from fractions import Fraction
from functools import cache

import av
import cv2
import numpy as np
import skimage
import torch
from PIL import Image

from l2r.imaging.colour import linear_to_srgb_bytes
from l2r.io.clips import ImageSequence
from l2r.io.photo import read_photo
from l2r.perception.cutout import extract_cutout
from l2r.perception.selection import Selection

FRAME_SIZE = 192
STAGE_SHAPE = 144, 320
FACE_SIZE = 44  # pixels, of a sprite


@cache
def load_sprite(photo_path):
    """Return the photo's person as float RGBA (sRGB in 0..255, alpha in 0..1), and the centre (x, y) of their face."""
    cutout = extract_cutout(read_photo(photo_path), Selection(), torch.device("cpu"))
    rgba, scale = np.dstack([linear_to_srgb_bytes(cutout.rgb), cutout.alpha]), FACE_SIZE / cutout.face.size
    sprite = cv2.resize(rgba, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return sprite, (cutout.face.centre - cutout.box[:2]) * scale


def compose_frame(*layers):
    """Return an 8-bit frame of sprites over a real background, and the visible alpha of each.

    A layer is (sprite, x), from back to front, with the face's centre at that column.
    """
    frame, alphas = cv2.resize(skimage.data.rocket(), STAGE_SHAPE[::-1], interpolation=cv2.INTER_AREA), []
    for (rgba, centre), x in layers:
        top = max(STAGE_SHAPE[0] - len(rgba), 52 - round(centre[1]))  # the frame's edge crops the person
        placed = cv2.warpAffine(rgba, np.array([[1.0, 0, x - round(centre[0])], [0, 1, top]]), STAGE_SHAPE[::-1])
        frame = frame + placed[..., 3:] * (placed[..., :3] - frame)
        alphas = [*(alpha * (1 - placed[..., 3]) for alpha in alphas), placed[..., 3]]
    return np.rint(frame).astype(np.uint8), alphas


def draw_hand(frame, centre):
    """Return `frame` with a skin-coloured disc at `centre` (x, y), and the disc's mask."""
    mask = cv2.circle(np.zeros(frame.shape[:2], np.uint8), centre, FACE_SIZE // 4, 1, cv2.FILLED) > 0
    return np.where(mask[..., None], np.uint8([225, 170, 140]), frame), mask


def open_frames(frames):
    """Return a clip of 8-bit arrays."""
    return ImageSequence("the frames", len(frames), lambda index: read_photo(frames[index]))


def simulate_handheld_frames(photo_path, frame_count, seed=0):
    """Yield 8-bit frames of the photo with a slow pan, zoom and roll, plus sensor noise."""
    rng = np.random.default_rng(seed)
    image = np.asarray(Image.open(photo_path).convert("RGB").resize((256, 300)))
    image = cv2.GaussianBlur(image, (0, 0), 1)  # prevents aliasing under minification
    for index in range(frame_count):
        transform = cv2.getRotationMatrix2D((128, 110), 0.4 * index, 0.7 + 0.004 * index)
        transform[:, 2] -= 36 - 1.3 * index, 35
        size = FRAME_SIZE, FRAME_SIZE
        frame = cv2.warpAffine(image, transform, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        yield (frame + rng.normal(0, 2, frame.shape)).clip(0, 255).astype(np.uint8)


def write_movie(
    path, frames, codec="libx264", pixel_format="yuv420p", rotation=0, flips=(), rate=25, timestamps=None, **settings
):
    """Encode `frames`, RGB arrays or frames in `pixel_format`, and return `path`.

    `flips` are the flags (horizontal, vertical), `timestamps` count 1 / `rate` seconds, and `settings` are attributes
    of the codec context.
    """
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate, {"g": "9"} | ({"crf": "8"} if codec.startswith("libx26") else {}))
        context = stream.codec_context
        context.pix_fmt = pixel_format
        stream.set_display_rotation(rotation, *flips)
        for name, value in settings.items():
            setattr(context, name, value)
        colour_space = "ITU709" if settings.get("colorspace") == 1 else "ITU601"
        for frame, timestamp in zip(frames, timestamps or range(len(frames)), strict=True):
            if isinstance(frame, np.ndarray):
                frame = av.VideoFrame.from_ndarray(frame).reformat(format=pixel_format, dst_colorspace=colour_space)
            if not context.is_open:
                context.width, context.height = frame.width, frame.height
            frame.pts, frame.duration, frame.time_base = timestamp, 1, 1 / Fraction(rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
