"""`l2r match`: estimate an environment map from a reference portrait."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from .. import options


def add_parser(create_parser: options.ParserFactory) -> ArgumentParser:
    """Declare the command and its arguments."""
    parser = create_parser("match", help="write the light of a portrait as an HDRI")
    options.add_device_option(parser)
    parser.add_argument("reference", type=Path, help="a photo of a person in that light")
    options.add_mask_option(parser)
    options.add_face_option(parser)
    options.add_output_option(parser, "FILE", "an .exr")
    parser.add_argument("--plate", type=Path, metavar="FILE", help="a .png for the background without the person")
    return parser


def run_command(arguments: Namespace) -> None:
    """Write the environment map, and the clean plate if --plate is given."""
    from PIL import Image

    from ...core.errors import OutputError
    from ...imaging.colour import linear_to_srgb_bytes
    from ...io.files import check_writable, write_all_atomically
    from ...io.hdr import write_exr
    from ...light_estimation.reference import Reference
    from ..paths import check_inputs_preserved

    output_paths = [arguments.output, *filter(None, [arguments.plate])]
    check_inputs_preserved(arguments, output_paths)
    for path, suffix in zip(output_paths, (".exr", ".png"), strict=False):
        if path.suffix.lower() != suffix:
            raise OutputError(f"Cannot save that as {path.name}; end the name with {suffix}.")
        check_writable(path)
    reference = Reference.read(arguments.reference, arguments.mask, arguments.face, arguments.device)
    with write_all_atomically(output_paths) as temporary_paths:
        if arguments.plate:
            Image.fromarray(linear_to_srgb_bytes(reference.plate)).save(temporary_paths[1], compress_level=1)
        write_exr(temporary_paths[0], reference.light.radiance, list("RGB"))
    print(f"Wrote {' and '.join(map(str, output_paths))}")
