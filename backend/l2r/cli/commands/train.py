"""`l2r train`: train one of the networks."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from .. import options

_MAX_STEPS = 10**8
_LIGHTNING_LOGGER_NAMES = "pytorch_lightning", "lightning_fabric"


def add_parser(create_parser: options.ParserFactory) -> ArgumentParser:
    """Declare the command, with one subcommand per model."""
    parser = create_parser("train", help="train one of the networks")
    parser.set_defaults(optional_module="l2r.training.recipes.lite2relight")
    models = parser.add_subparsers(dest="model", required=True, metavar="MODEL")
    run_options = [_build_stage_parser(), _build_run_parser()]
    weights_help, ablation_help = "a previous run to start from", "one of the paper's ablations"

    relighter = models.add_parser("lite2relight", parents=run_options, help="R, with the other networks frozen")
    relighter.add_argument("--weights", type=Path, metavar="DIRECTORY", help="a previous run (default: those imported)")
    relighter.add_argument("--without", choices=["eq7", "perceptual"], help=ablation_help)

    models.add_parser("reconstruction", parents=run_options, help="a 64-pixel generator, encoder and AFA, from scratch")

    delighter = models.add_parser("delighter", parents=run_options, help="the mesh engine's light removal network")
    delighter.add_argument("--weights", type=Path, metavar="DIRECTORY", help=weights_help)
    options.add_integer_option(delighter, "--hard-light", 40, 0, 100, "percent of images dominated by one hard light")

    ot3 = models.add_parser("ot3", parents=run_options, help="the engine that is lit by a reference portrait")
    ot3.add_argument("--weights", type=Path, metavar="DIRECTORY", help=weights_help)
    ot3.add_argument("--size", choices=["small", "paper"], default="small", help="(default: small, as shipped)")
    ot3.add_argument("--without", choices=["multiplication", "overcomplete", "background"], help=ablation_help)

    matting = models.add_parser(
        "matting", parents=[_build_run_parser()], help="the network that refines a mask to alpha"
    )
    options.add_device_option(matting)
    options.add_output_option(matting, "DIRECTORY")
    options.add_integer_option(matting, "--seed", 0, 0, options.MAX_SEED, "of every random draw")
    portraits_help = "directories of people on plain backdrops, or of cutouts with alpha"
    matting.add_argument("portraits", type=Path, nargs="+", metavar="PORTRAITS", help=portraits_help)
    matting.add_argument(
        "--backgrounds", type=Path, nargs="+", required=True, metavar="DIRECTORY", help="directories of any photos"
    )
    matting.add_argument("--weights", type=Path, metavar="DIRECTORY", help=weights_help)
    return parser


def run_command(arguments: Namespace) -> None:
    """Start or resume the run in the output directory."""
    import logging

    from ...core.devices import resolve_device
    from ...training.recipes.data import TrainingData, prepare_training
    from ...training.recipes.delighter import train_delighter
    from ...training.recipes.lite2relight import train_reconstruction, train_relighter
    from ...training.recipes.matting import train_matting
    from ...training.recipes.ot3 import train_ot3
    from ...training.trainer import Run

    for name in _LIGHTNING_LOGGER_NAMES:  # after the imports, which set them to INFO
        logging.getLogger(name).setLevel(logging.ERROR)
    run = Run(
        output=arguments.output,
        steps=arguments.steps,
        batch=arguments.batch,
        seed=arguments.seed,
        learning_rate=arguments.learning_rate,
        device=resolve_device(arguments.device),
        processes=arguments.processes,
        machines=arguments.machines,
        workers=arguments.workers,
        precision=arguments.precision,
        save_every=arguments.save_every,
    )

    def load_stage_data() -> TrainingData:
        return prepare_training(run, arguments.data, arguments.hdri)

    match arguments.model:
        case "matting":
            is_main_process = train_matting(run, arguments.portraits, arguments.backgrounds, arguments.weights)
        case "lite2relight":
            is_main_process = train_relighter(
                run, load_stage_data(), arguments.weights, arguments.vgg, arguments.without
            )
        case "reconstruction":
            is_main_process = train_reconstruction(run, load_stage_data())
        case "delighter":
            is_main_process = train_delighter(run, load_stage_data(), arguments.weights, arguments.hard_light)
        case _:
            is_main_process = train_ot3(run, load_stage_data(), arguments.weights, arguments.size, arguments.without)
    if is_main_process:
        print(f"Wrote {run.output}")


def _build_stage_parser() -> ArgumentParser:
    parser = ArgumentParser(add_help=False)
    options.add_experiment_options(parser)
    parser.add_argument("data", type=Path, nargs="+", metavar="DATA", help="directories that `l2r stage` wrote")
    return parser


def _build_run_parser() -> ArgumentParser:
    parser = ArgumentParser(add_help=False)
    options.add_integer_option(parser, "--steps", 20000, 1, _MAX_STEPS, "of the optimiser")
    options.add_integer_option(parser, "--batch", 8, 1, 4096, "pairs or images per process")
    options.add_integer_option(parser, "--processes", 1, 1, 64, "on this machine, one per GPU")
    options.add_integer_option(parser, "--machines", 1, 1, 1024, "all need MASTER_ADDR, MASTER_PORT and NODE_RANK")
    options.add_integer_option(parser, "--workers", 0, 0, 64, "data loader processes")
    options.add_integer_option(
        parser, "--save-every", 200, 1, _MAX_STEPS, "steps between checkpoints and sample images"
    )
    parser.add_argument("--learning-rate", type=_parse_learning_rate, metavar="X", help="(default: set by the model)")
    parser.add_argument("--precision", choices=["32-true", "bf16-mixed", "16-mixed"], default="32-true")
    return parser


def _parse_learning_rate(text: str) -> float:
    if not 0 < float(text) <= 1:
        raise ArgumentTypeError(f"{text} is out of range; give a number above 0 and up to 1")
    return float(text)
