"""`l2r footage`: relight a movie or an image sequence."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from .. import options


def add_parser(create_parser: options.ParserFactory) -> ArgumentParser:
    """Declare the command and its arguments."""
    parser = create_parser("footage", help="relight a movie or an image sequence")
    options.add_lift_options(parser)
    options.add_edge_options(parser)
    options.add_light_options(parser)
    options.add_view_options(parser)
    options.add_sequence_options(parser)
    parser.add_argument("sources", type=Path, nargs="+", metavar="SOURCE", help="a movie, a directory, or images")
    parser.add_argument(
        "--mask",
        type=Path,
        metavar="PATH",
        help="custom mattes, white on the person: a movie, a directory, or one image",
    )
    parser.add_argument("--format", choices=["png", "exr"], default="png", help="of the frames (default: png)")
    return parser


def run_command(arguments: Namespace) -> None:
    """Write the relit frames and video."""
    from ...engines.mesh.footage import lift_footage
    from ...scene.camera import Camera
    from ...scene.frame import check_frame_format
    from ..console import show_progress_bar
    from ..lighting import Lighting
    from ..portraits import report_output, warn_of_missing_faces
    from ..sequence_writer import SequenceWriter

    source_paths: list[Path] = arguments.sources
    check_frame_format(Path(f"frame.{arguments.format}"), arguments.passes)
    writer = SequenceWriter(arguments, "footage", arguments.format, arguments.passes)
    camera, lighting = Camera.orbit(arguments.yaw, arguments.pitch), Lighting(arguments)
    with show_progress_bar() as progress:
        source = source_paths if len(source_paths) > 1 else source_paths[0]
        footage = lift_footage(
            source,
            arguments.engine,
            arguments.face,
            arguments.device,
            progress,
            mask=arguments.mask,
            **options.get_edge_options(arguments),
        )
    writer.write_frames(
        len(footage),
        lambda indices: (lighting.render_frame(footage[index], camera) for index in indices),
        arguments.fps or footage.frame_durations or options.DEFAULT_FPS,
    )
    warn_of_missing_faces(footage.faceless, len(footage))
    report_output(footage.first_portrait, writer.has_clamped_view, arguments.output)
