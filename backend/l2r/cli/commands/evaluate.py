"""`l2r evaluate`: score engines or trained networks against ground truth."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from .. import options


def add_parser(create_parser: options.ParserFactory) -> ArgumentParser:
    """Declare the command and its arguments."""
    parser = create_parser("evaluate", help="score engines on the stage's data or a directory of cases")
    parser.set_defaults(optional_module="l2r.evaluation.pipeline")
    options.add_experiment_options(parser)
    parser.add_argument("data", type=Path, metavar="DATA", help="a directory with stage.json or cases.json")
    parser.add_argument("--engine", nargs="+", default=["auto"], metavar="NAME", help="(default: auto)")
    options.add_paths_option(parser, "--networks", "instead of engines, the raw output of these runs of `l2r train`")
    parser.add_argument("--references", action="store_true", help="estimate every light from another person's image")
    options.add_integer_option(parser, "--pairs", 4, 1, 1000, "of lights per stage subject")
    return parser


def run_command(arguments: Namespace) -> None:
    """Write scores.json and sheet.png, and print the table of means."""
    from ...core.devices import resolve_device
    from ...evaluation.pipeline import EvaluationSettings, run_evaluation
    from ..job_digest import JobDigester
    from ..staging import get_staging_directory, remove_staging_directories

    settings = EvaluationSettings(
        data_directory=arguments.data,
        device=resolve_device(arguments.device),
        engines=arguments.engine,
        run_directories=arguments.networks,
        hdri_sources=arguments.hdri,
        use_references=arguments.references,
        pair_count=arguments.pairs,
        seed=arguments.seed,
        vgg_path=arguments.vgg,
    )
    job_digest = JobDigester(is_recursive=True).compute_digest(arguments)
    report = run_evaluation(settings, arguments.output, get_staging_directory(arguments.output, job_digest))
    remove_staging_directories(arguments.output)
    if report.faceless_case_names:
        print(f"Left out, as no face was found: {', '.join(report.faceless_case_names)}")
    print(report.format_table(), f"Wrote {arguments.output}", sep="\n")
