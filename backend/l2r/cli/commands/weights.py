"""`l2r weights`: import the Lite2Relight weights, or repeat their self-check."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from .. import options


def add_parser(create_parser: options.ParserFactory) -> ArgumentParser:
    """Declare the command and its actions."""
    parser = create_parser("weights", help="import or check the Lite2Relight weights")
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    import_parser = actions.add_parser("import", help="convert and check the authors' checkpoints")
    options.add_device_option(import_parser)
    sources_help = "pretrained.zip, a directory, four files or a training run"
    import_parser.add_argument("sources", type=Path, nargs="+", metavar="PATH", help=sources_help)
    options.add_device_option(actions.add_parser("check", help="repeat the self-check, as on a new GPU"))
    return parser


def run_command(arguments: Namespace) -> None:
    """Run the action, and print the licence notice and the self-check's findings."""
    from ...core.devices import resolve_device
    from ...engines.lite2relight.importer import import_weights, recheck_weights
    from ...engines.lite2relight.licence import LICENCE_NOTICE
    from ..console import show_progress_bar

    print(LICENCE_NOTICE)
    device = resolve_device(arguments.device)
    with show_progress_bar() as progress:
        if arguments.action == "import":
            record = import_weights(arguments.sources, device, progress)
        else:
            record = recheck_weights(device, progress)
    print(*record.findings, record.verdict, sep="\n")
