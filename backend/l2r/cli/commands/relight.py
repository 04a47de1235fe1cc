"""`l2r relight`: render a photo, or a directory of photos, under new light."""

from argparse import ArgumentParser, Namespace

from .. import options


def add_parser(create_parser: options.ParserFactory) -> ArgumentParser:
    """Declare the command and its arguments."""
    parser = create_parser("relight", help="relight a photo, or a directory of them")
    options.add_photo_options(parser)
    options.add_light_options(parser)
    options.add_lite2relight_options(parser)
    options.add_view_options(parser)
    options.add_output_option(parser, "PATH", "a .png, an .exr or a directory")
    parser.add_argument("--format", choices=["png", "exr"], default="png", help="in a directory (default: png)")
    parser.add_argument("--overwrite", action="store_true", help="replace results of other inputs or options")
    return parser


def run_command(arguments: Namespace) -> None:
    """Write one image, or a batch if the photo or the light is a directory."""
    from ...io.files import check_writable
    from ...scene.camera import Camera
    from ...scene.frame import check_frame_format
    from ..batch import relight_batch
    from ..lighting import Lighting
    from ..paths import check_inputs_preserved
    from ..portraits import load_portrait, read_edits, report_output

    if arguments.photo.is_dir() or (arguments.hdri or arguments.reference).is_dir():
        relight_batch(arguments)
        return
    check_frame_format(arguments.output, arguments.passes)
    check_inputs_preserved(arguments, [arguments.output])
    check_writable(arguments.output)
    camera, lighting, edits = Camera.orbit(arguments.yaw, arguments.pitch), Lighting(arguments), read_edits(arguments)
    portrait = load_portrait(arguments, arguments.photo)
    frame = lighting.render_frame(portrait, camera, edits)
    frame.save(arguments.output, arguments.passes)
    report_output(portrait, frame.held, arguments.output)
