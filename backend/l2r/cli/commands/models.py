"""`l2r models`: verify the pretrained models, and install them ahead of their first use."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import nullcontext
from pathlib import Path

from .. import options


class _ProgressPrinter:
    """Prints a line for each percent of progress, for a log file. Blender's Set Up reads these lines."""

    def __init__(self) -> None:
        self._last_percentage = -1

    def __call__(self, fraction: float, step: str) -> None:
        if (percentage := int(100 * fraction)) != self._last_percentage:
            self._last_percentage = percentage
            print(step, file=sys.stderr, flush=True)


def add_parser(create_parser: options.ParserFactory) -> ArgumentParser:
    """Declare the command and its arguments."""
    parser = create_parser("models", help="fetch the pretrained models now, or verify and repair them")
    parser.add_argument("--from", dest="source", type=Path, metavar="DIRECTORY", help="copy them from here, offline")
    return parser


def run_command(arguments: Namespace) -> None:
    """Download or copy the models that are missing or damaged."""
    from ...io import model_files
    from ...io.model_progress import redirect_download_progress

    if model_files.verify_models():
        with nullcontext() if sys.stderr.isatty() else redirect_download_progress(_ProgressPrinter()):
            model_files.ensure_models(arguments.source)
    print(f"The models are ready in {model_files.get_home_directory() / 'models'}")
