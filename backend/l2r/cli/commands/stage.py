"""`l2r stage`: build a one-light-at-a-time data set from 3D people or from captures."""

import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace

from .. import options

_SECONDS_PER_HOUR = 3600


def add_parser(create_parser: options.ParserFactory) -> ArgumentParser:
    """Declare the command and its arguments."""
    parser = create_parser("stage", help="render people one light at a time, as training data")
    parser.set_defaults(optional_module="l2r.stage.pipeline")
    options.add_output_option(parser, "DIRECTORY", "the data set")
    options.add_paths_option(parser, "--people", "glTF, FBX or OBJ models, or directories of them")
    options.add_paths_option(parser, "--captured", "directories of one-light photographs, one per person")
    options.add_integer_option(parser, "--generate", 0, 0, 9999, "the number of people to generate")
    options.add_integer_option(parser, "--lights", 150, 8, 512, "distributed over the sphere")
    options.add_integer_option(parser, "--cameras", 16, 1, 16, "the first is frontal")
    options.add_integer_option(parser, "--size", 512, 32, 1024, "of the square images, in pixels")
    options.add_integer_option(parser, "--samples", 4, 1, 256, "per light; a power of two is best")
    options.add_integer_option(parser, "--lamp-angle", 6, 1, 30, "a light's angular diameter, in degrees")
    options.add_integer_option(parser, "--seed", 0, 0, options.MAX_SEED, "of people, poses and cameras")
    parser.add_argument("--framing", choices=["head", "bust", "half-body"], default="bust", help="(default: bust)")
    parser.add_argument("--part", type=_parse_part, default=(1, 1), metavar="K/N", help="render subset K of N")
    blender_help = "an interpreter with bpy (default: $L2R_BLENDER_PYTHON)"
    parser.add_argument("--blender", type=options.expand_home, metavar="PYTHON", help=blender_help)
    parser.add_argument("--cycles-device", choices=["CPU", "CUDA", "OPTIX", "HIP", "METAL", "ONEAPI"], default="CPU")
    return parser


def run_command(arguments: Namespace) -> None:
    """Import the captures, or render the subjects that the data set still lacks."""
    from ...core.errors import InputError
    from ...stage.captures import import_captures

    if bool(arguments.captured) == bool(arguments.people or arguments.generate):
        raise InputError("Specify the subjects: either --people and --generate, or --captured.")
    if arguments.captured:
        import_captures(arguments.captured, arguments.output, arguments.size)
        print(f"Wrote {arguments.output}")
    else:
        _render_dataset(arguments)


def _render_dataset(arguments: Namespace) -> None:
    from ...core.optional_imports import import_optional
    from ...stage.pipeline import render_subjects, select_pending_subjects
    from ...stage.rendering import StageSettings, plan_dataset

    if arguments.generate:
        import_optional("anny", "people")
    settings = StageSettings(
        seed=arguments.seed,
        light_count=arguments.lights,
        camera_count=arguments.cameras,
        size=arguments.size,
        framing=arguments.framing,
        sample_count=arguments.samples,
        light_angle_degrees=arguments.lamp_angle,
    )
    part_number, part_count = arguments.part
    all_subjects = plan_dataset(arguments.output, settings, arguments.people, arguments.generate)
    subjects = select_pending_subjects(arguments.output, all_subjects, part_number - 1, part_count)
    start_time = time.time()
    render_subjects(arguments.output, subjects, settings, arguments.blender, arguments.cycles_device)
    summary = "all done"
    if subjects:
        subjects_per_hour = _SECONDS_PER_HOUR * len(subjects) / (time.time() - start_time)
        summary = f"{len(subjects)} rendered, {subjects_per_hour:.0f} an hour"
    print(f"Wrote {arguments.output} (subjects: {summary})")


def _parse_part(text: str) -> tuple[int, int]:
    number, _, count = text.partition("/")
    if not (number.isdecimal() and count.isdecimal() and 1 <= int(number) <= int(count)):
        raise ArgumentTypeError(f"{text} is not a part; write 2/3 for the second of three")
    return int(number), int(count)
