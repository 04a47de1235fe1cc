"""`l2r bench`: measure the engines' speed, and Lite2Relight's parity with its reference implementation."""

from argparse import ArgumentParser, Namespace

from .. import options


def add_parser(create_parser: options.ParserFactory) -> ArgumentParser:
    """Declare the command and its arguments."""
    parser = create_parser("bench", help="measure speed, and Lite2Relight's parity")
    options.add_device_option(parser)
    parser.add_argument("--engine", choices=["mesh", "ot3", "lite2relight"], help="(default: all)")
    return parser


def run_command(arguments: Namespace) -> None:
    """Print every result as it is measured, and fail if a parity check does."""
    from ...core.devices import describe_device, resolve_device
    from ...core.errors import Error
    from ...evaluation.benchmarks.registry import BENCHMARKS

    device, failed_names = resolve_device(arguments.device), []
    for engine in [arguments.engine] if arguments.engine else BENCHMARKS:
        print(f"{engine} on {describe_device(device)}", flush=True)
        for result in BENCHMARKS[engine](device):
            print(f"  {result.name:40}{result.value}", flush=True)
            if result.failed:
                failed_names.append(result.name)
    if failed_names:
        raise Error(f"Parity failed ({'; '.join(failed_names)}); use --device cpu, and report this output.")
