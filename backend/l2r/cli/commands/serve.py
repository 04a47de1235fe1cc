"""`l2r serve`: run as the Blender add-on's backend."""

from argparse import ArgumentParser, Namespace

from .. import options


def add_parser(create_parser: options.ParserFactory) -> ArgumentParser:
    """Declare the command."""
    return create_parser("serve", help="serve the Blender add-on on standard input and output")


def run_command(arguments: Namespace) -> None:
    """Serve requests until standard input closes."""
    from ...server.loop import serve_requests

    serve_requests()
