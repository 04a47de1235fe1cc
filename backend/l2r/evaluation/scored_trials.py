"""The scores of one trial, and their storage while an evaluation is unfinished."""

import io
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec
from PIL import Image, ImageDraw, ImageOps

from l2r_models.perceptual import PerceptualDistance

from ..core.types import Array
from ..io.files import write_atomically
from .metrics import composite_over_grey, compute_score
from .trials import NEW_VIEW, Trial

_TILE_PIXELS, _CAPTION_HEIGHT_PIXELS, _CAPTION_INDENT_PIXELS = 160, 14, 2
_MAX_CAPTION_LENGTH = 30


class ScoredTrial(msgspec.Struct, frozen=True):
    """A trial's contribution to the report."""

    name: str
    scores: list[dict[str, Any]]  # one record of scores.json per method; empty if no face was detected
    sheet_row_png: bytes
    key_error_degrees: float | None


def score_trial(trial: Trial, perceptual_distance: PerceptualDistance) -> ScoredTrial:
    """Score every method of `trial`, and draw its row of the contact sheet."""
    scores, tiles = [], []
    for method, image in trial.images.items():
        score = compute_score(image, trial.ground_truth, trial.view == NEW_VIEW, perceptual_distance)
        scores.append({"case": trial.name, "view": trial.view, "method": method} | asdict(score))
        tiles.append((f"{score.psnr:.1f} dB, {method}", image))
    _draw_sheet_row([*tiles, (trial.name, trial.ground_truth)]).save(buffer := io.BytesIO(), "png", compress_level=1)
    return ScoredTrial(trial.name, scores, buffer.getvalue(), trial.key_error_degrees)


def write_scored_trials(path: Path, scored_trials: list[ScoredTrial]) -> None:
    with write_atomically(path) as temporary_path:  # unlike msgspec, json keeps infinities and non-UTF-8 names
        temporary_path.write_text(json.dumps(msgspec.to_builtins(scored_trials, enc_hook=float)))


def read_scored_trials(path: Path) -> list[ScoredTrial] | None:
    """Return the trials that `write_scored_trials` saved, or None if the file is missing or damaged."""
    try:
        return msgspec.convert(json.loads(path.read_text()), list[ScoredTrial])
    except (OSError, ValueError, msgspec.ValidationError):
        return None


def _draw_sheet_row(captioned_images: list[tuple[str, Array]]) -> Image.Image:
    row = Image.new("RGB", (_TILE_PIXELS * len(captioned_images), _TILE_PIXELS + _CAPTION_HEIGHT_PIXELS))
    for column, (caption, image) in enumerate(captioned_images):
        left = column * _TILE_PIXELS
        row.paste(ImageOps.pad(Image.fromarray(composite_over_grey(image)), (_TILE_PIXELS, _TILE_PIXELS)), (left, 0))
        ImageDraw.Draw(row).text((left + _CAPTION_INDENT_PIXELS, _TILE_PIXELS), caption[:_MAX_CAPTION_LENGTH])
    return row
