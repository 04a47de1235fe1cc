"""`l2r orbit`: render a looping camera orbit."""

from argparse import ArgumentParser, Namespace

from .. import options


def add_parser(create_parser: options.ParserFactory) -> ArgumentParser:
    """Declare the command and its arguments."""
    parser = create_parser("orbit", help="write a looping orbit as frames and a video")
    options.add_photo_options(parser)
    options.add_light_options(parser)
    options.add_lite2relight_options(parser)
    options.add_sequence_options(parser)
    options.add_integer_option(parser, "--frames", 48, 1, 9999, "the frame count")
    parser.add_argument("--yaw", type=float, default=25, metavar="DEG", help="horizontal amplitude (default: 25)")
    parser.add_argument("--pitch", type=float, default=5, metavar="DEG", help="vertical amplitude (default: 5)")
    return parser


def run_command(arguments: Namespace) -> None:
    """Write the orbit's frames and video."""
    from ...scene.camera import generate_orbit_cameras
    from ..lighting import Lighting
    from ..portraits import load_portrait, read_edits, report_output
    from ..sequence_writer import SequenceWriter

    writer = SequenceWriter(arguments, "orbit")
    cameras = list(generate_orbit_cameras(arguments.frames, arguments.yaw, arguments.pitch))
    lighting, edits = Lighting(arguments), read_edits(arguments)
    portrait = load_portrait(arguments, arguments.photo)
    writer.write_frames(
        len(cameras),
        lambda indices: lighting.render_frames(portrait, [cameras[index] for index in indices], edits),
        arguments.fps or options.DEFAULT_FPS,
    )
    report_output(portrait, writer.has_clamped_view, arguments.output)
