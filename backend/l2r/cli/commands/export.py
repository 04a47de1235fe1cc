"""`l2r export`: write a portrait's textures or its glTF bust."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from .. import options

# An output with one of these is meant as a file. Any other name, such as "textures v1.2", is a directory.
_MODEL_SUFFIXES = ".glb", ".gltf", ".obj", ".fbx", ".ply", ".stl", ".dae", ".abc", ".usd", ".usda", ".usdc", ".usdz"
_FILE_SUFFIXES = *_MODEL_SUFFIXES, ".blend", ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".exr", ".zip"


def add_parser(create_parser: options.ParserFactory) -> ArgumentParser:
    """Declare the command and its arguments."""
    parser = create_parser("export", help="write the person as textures or as a glTF bust")
    options.add_photo_options(parser)
    options.add_output_option(parser, "PATH", "a .glb, or a directory")
    parser.add_argument("--overwrite", action="store_true", help="replace existing textures in the directory")
    return parser


def run_command(arguments: Namespace) -> None:
    """Write a bust if the output is named as a file and is not a directory, and textures otherwise.

    A group gives one of them per person, as NAME_face_N.glb or in the subdirectory face_N.
    """
    from ...engines.common.group import Group
    from ...io.files import check_writable
    from ...scene.bust import TEXTURE_FILE_NAMES, check_bust_format
    from ..portraits import is_group_requested, lift_photo, report_output

    output: Path = arguments.output
    is_bust = output.suffix.lower() in _FILE_SUFFIXES and not output.is_dir()
    if is_bust:
        check_bust_format(output)
    if is_group_requested(arguments):  # the names depend on who is found
        check_writable(output if is_bust else output / TEXTURE_FILE_NAMES[0])
    else:
        _check_output(arguments, output, is_bust)
    engine = "mesh" if arguments.engine == "auto" else arguments.engine  # all engines export the same surface
    portrait = lift_photo(arguments, arguments.photo, engine)
    if not isinstance(portrait, Group):
        (portrait.bust() if is_bust else portrait.textures()).save(output)
        report_output(portrait, is_view_clamped=False, output_path=output)
        return

    labels = [f"face_{member.face_index or 0}" for member in portrait.portraits]
    outputs = [output.with_stem(f"{output.stem}_{label}") if is_bust else output / label for label in labels]
    for member_output in outputs:
        _check_output(arguments, member_output, is_bust)
    busts = portrait.generate_busts()
    for member, member_output in zip(portrait.portraits, outputs, strict=True):
        (next(busts) if is_bust else member.textures()).save(member_output)
        report_output(member, is_view_clamped=False, output_path=member_output)


def _check_output(arguments: Namespace, output: Path, is_bust: bool) -> None:
    from ...core.errors import OutputError
    from ...io.files import check_writable
    from ...scene.bust import TEXTURE_FILE_NAMES
    from ..paths import check_inputs_preserved

    output_paths = [output] if is_bust else [output / name for name in TEXTURE_FILE_NAMES]
    check_inputs_preserved(arguments, output_paths)
    check_writable(output_paths[0])
    if not (is_bust or arguments.overwrite) and any(path.exists() for path in output_paths):
        raise OutputError(f"{output} already contains textures; choose another directory, or add --overwrite.")
