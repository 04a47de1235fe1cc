"""`l2r doctor`: report the installation's state."""

from argparse import ArgumentParser, Namespace

from .. import options


def add_parser(create_parser: options.ParserFactory) -> ArgumentParser:
    """Declare the command."""
    return create_parser("doctor", help="show what is installed and which device is used")


def run_command(arguments: Namespace) -> None:
    """Print one line per component."""
    from ..diagnostics import collect_diagnostics

    for component, status in collect_diagnostics():
        print(f"{component:12} {status}")
