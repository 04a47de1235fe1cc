"""Measure the edge error of mattes: `python tools/bench_matte.py --cutouts PNG... --backgrounds PHOTO... [--rvm ONNX]`.

Each cutout, whose alpha is the truth, is composited in linear light over the next background and saved as JPEG. The
errors are the sum of absolute differences (SAD) and the gradient error of Rhemann et al. (2009), both in thousands,
over the image and over the band round the true outline. `--rvm` adds Robust Video Matting, and needs onnxruntime.
"""

import argparse
import importlib
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from io import BytesIO
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from scipy import ndimage

import l2r
from l2r.core.types import Array
from l2r.imaging.colour import linear_to_srgb_bytes
from l2r.imaging.filters import compute_signed_distance
from l2r.io.photo import read_photo

_JPEG_QUALITY = 92
_BAND_PIXELS = 10
_GRADIENT_SIGMA_PIXELS = 1.4
_GRADIENT_SCALE = 8 * np.pi * _GRADIENT_SIGMA_PIXELS**4  # as with a derivative filter of unit L2 norm
_RVM_INPUT_SIDES = 256, 512  # pixels: the ends of the range that its authors advise
_RVM_REPEAT_COUNT = 3  # of the image, so that the recurrent state settles


def composite_cutout(cutout_path: Path, background_path: Path) -> tuple[Array, Array]:
    """Return the 8-bit sRGB composite and its true alpha."""
    cutout = read_photo(cutout_path)
    if cutout.alpha is None:
        raise SystemExit(f"{cutout_path} has no alpha channel.")
    height, width = cutout.alpha.shape
    background = read_photo(ImageOps.fit(Image.open(background_path).convert("RGB"), (width, height))).rgb
    linear, file = background + cutout.alpha[..., None] * (cutout.rgb - background), BytesIO()
    Image.fromarray(linear_to_srgb_bytes(linear)).save(file, "JPEG", quality=_JPEG_QUALITY)
    return np.array(Image.open(file)), cutout.alpha


def measure_errors(alpha: Array, truth: Array) -> list[float]:
    """Return the SAD and the gradient error over the image, and both over the band."""
    gradients = [ndimage.gaussian_gradient_magnitude(matte, _GRADIENT_SIGMA_PIXELS) for matte in (alpha, truth)]
    error_maps = np.abs(alpha - truth), _GRADIENT_SCALE * (gradients[0] - gradients[1]) ** 2
    band = np.abs(compute_signed_distance(truth > 0.5)) < _BAND_PIXELS
    return [float((errors * weight).sum()) / 1000 for weight in (1, band) for errors in error_maps]


def predict_l2r_alpha(image: Array) -> Array:
    """Return the alpha of the lifted portrait, seen from the photo's camera."""
    light = l2r.Light.from_array(np.ones((32, 64, 3), np.float32))
    return np.asarray(l2r.lift(image, engine="mesh").render(light).alpha)


def predict_rvm_alpha(session: Any, input_side: int, image: Array) -> Array:
    """Return Robust Video Matting's alpha, with its base network run at `input_side` pixels."""
    inputs = {
        "src": image.transpose(2, 0, 1)[None] / np.float32(255),
        "downsample_ratio": np.array([min(input_side / max(image.shape), 1)], np.float32),
    }
    states = [np.zeros((1, 1, 1, 1), np.float32)] * 4
    for _ in range(_RVM_REPEAT_COUNT):
        _, alpha, *states = session.run([], inputs | {f"r{index}i": state for index, state in enumerate(states, 1)})
    return np.asarray(alpha[0, 0])


def main() -> None:
    """Print the errors of every composite, and their means."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cutouts", type=Path, nargs="+", required=True)
    parser.add_argument("--backgrounds", type=Path, nargs="+", required=True)
    parser.add_argument("--rvm", type=Path)
    arguments = parser.parse_args()
    methods: dict[str, Callable[[Array], Array]] = {"L2R": predict_l2r_alpha}
    if arguments.rvm:
        session = importlib.import_module("onnxruntime").InferenceSession(arguments.rvm)
        methods |= {f"RVM at {side}": partial(predict_rvm_alpha, session, side) for side in _RVM_INPUT_SIDES}
    errors = defaultdict(list)
    print("SAD, gradient, SAD in the band, gradient in the band")
    for cutout_path, background_path in zip(arguments.cutouts, cycle(arguments.backgrounds)):
        image, truth = composite_cutout(cutout_path, background_path)
        for name, predict_alpha in methods.items():
            errors[name].append(measure_errors(predict_alpha(image), truth))
            print(f"{cutout_path}, {name}: {np.round(errors[name][-1], 2)}", flush=True)
    for name, rows in errors.items():
        print(f"Mean, {name}: {np.mean(rows, axis=0).round(2)}")


if __name__ == "__main__":
    main()
