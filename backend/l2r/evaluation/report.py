"""An evaluation's table of means, its scores.json and its contact sheet."""

import io
import json
from dataclasses import fields
from pathlib import Path
from statistics import fmean, median
from typing import Any

from PIL import Image

from ..core.errors import InputError
from ..io.files import write_all_atomically
from .metrics import Score
from .scored_trials import ScoredTrial

FORMAT_VERSION = 1
SCORES_FILE_NAME = "scores.json"
_METRIC_NAMES = tuple(field.name for field in fields(Score))
_METRIC_TITLES = "PSNR", "no gain", "SSIM", "perceptual", "landmarks"
_TARGET_SHEET_ROW_COUNT = 24


class Report:
    """Accumulates the scores of trials."""

    def __init__(self) -> None:
        self._scores: list[dict[str, Any]] = []
        self._sheet_rows: list[bytes] = []  # PNG files
        self._key_errors_degrees: list[float] = []
        self.faceless_case_names: list[str] = []

    def add_trial(self, trial: ScoredTrial) -> None:
        """Add the scores of `trial`, or record it as faceless if it has none."""
        if not trial.scores:
            self.faceless_case_names.append(trial.name)
            return
        if trial.key_error_degrees is not None:
            self._key_errors_degrees.append(trial.key_error_degrees)
        self._scores += trial.scores
        self._sheet_rows.append(trial.sheet_row_png)

    def compute_means(self) -> list[dict[str, Any]]:
        """Return one record per kind of view and method. `faces` counts the cases that have a landmark error."""
        groups: dict[tuple[str, str], list[dict[str, Any]]] = {}
        for score in sorted(self._scores, key=lambda score: score["view"], reverse=True):
            groups.setdefault((score["view"], score["method"]), []).append(score)
        means = []
        for (view, method), scores in groups.items():
            columns = {name: [score[name] for score in scores if score[name] is not None] for name in _METRIC_NAMES}
            counts = {"view": view, "method": method, "cases": len(scores), "faces": len(columns["landmarks"])}
            means.append(counts | {name: fmean(values) if values else None for name, values in columns.items()})
        return means

    def format_table(self) -> str:
        """Return the means as a fixed-width table."""
        lines = [f"{'':36}{'cases':>6}{'faces':>6}" + "".join(f"{title:>11}" for title in _METRIC_TITLES)]
        for mean in self.compute_means():
            metrics = "".join(f"{'-':>11}" if mean[name] is None else f"{mean[name]:#11.4g}" for name in _METRIC_NAMES)
            lines.append(f"{mean['view']:12}{mean['method']:24}{mean['cases']:6}{mean['faces']:6}{metrics}")
        if errors := self._key_errors_degrees:
            lines.append(f"Key light: a median error of {median(errors):.1f} degrees, in {len(errors)} cases")
        return "\n".join(lines)

    def write_files(self, output_directory: Path) -> None:
        """Write scores.json and sheet.png."""
        if not self._sheet_rows:
            raise InputError("No case could be scored; give data in which faces can be found.")
        record = {
            "format": FORMAT_VERSION,
            "means": self.compute_means(),
            "no_face": self.faceless_case_names,
            "scores": self._scores,
            "key_errors": self._key_errors_degrees,
        }
        stride = len(self._sheet_rows) // _TARGET_SHEET_ROW_COUNT | 1  # odd, since source and new views alternate
        paths = output_directory / SCORES_FILE_NAME, output_directory / "sheet.png"
        with write_all_atomically(paths) as (scores_path, sheet_path):
            scores_path.write_text(json.dumps(record, indent=1))
            _stack_rows([Image.open(io.BytesIO(row)) for row in self._sheet_rows[::stride]]).save(sheet_path)


def _stack_rows(rows: list[Image.Image]) -> Image.Image:
    sheet = Image.new("RGB", (rows[0].width, rows[0].height * len(rows)))
    for index, row in enumerate(rows):
        sheet.paste(row, (0, index * row.height))
    return sheet
