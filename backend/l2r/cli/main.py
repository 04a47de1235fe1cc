"""The `l2r` command: parse the arguments, configure the process, and run one command."""

import argparse
from collections.abc import Sequence

from .. import __version__
from .commands import (
    bench,
    doctor,
    evaluate,
    export,
    footage,
    match,
    models,
    orbit,
    relight,
    serve,
    stage,
    train,
    weights,
)
from .options import CommandParser

_COMMAND_MODULES = relight, match, orbit, footage, export, weights, bench, models, stage, train, evaluate, doctor, serve


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv` (default: the process's arguments), and return its exit code."""
    arguments = build_parser().parse_args(argv)
    from .runner import execute_command  # after parsing, so that --help and usage errors return immediately

    return execute_command(arguments)


def build_parser() -> argparse.ArgumentParser:
    """Build the parser of all commands. The parsed arguments hold the selected command's `run_command`."""
    parser = CommandParser(prog="l2r", description="Relight a portrait photo and view it from new angles.")
    parser.add_argument("--version", action="version", version=f"l2r {__version__}")
    parser.set_defaults(optional_module=None)
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for module in _COMMAND_MODULES:
        module.add_parser(subparsers.add_parser).set_defaults(run_command=module.run_command)
    return parser
