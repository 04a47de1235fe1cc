"""Option types, and the groups of options that several commands accept."""

import os
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import Any

from ..io.timing import parse_frame_rate

ParserFactory = Callable[..., ArgumentParser]
"""The `add_parser` method of a subparsers action."""

ALL_FACES = "all"
DEFAULT_FPS = 24
MAX_SEED = 2**31


class CommandParser(ArgumentParser):
    """A parser in which `type=Path` expands a leading ~, as a shell does not in `--output=~/a.png` or in quotes."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.register("type", Path, _parse_path)


class _PathAndNumberAction(Action):
    """Stores its two values as a Path and a float, or appends that pair if the default is a list."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, values: Any, flag: str | None = None) -> None:
        path_text, number_text = values
        try:
            pair = _parse_path(path_text), float(number_text)
        except (ArgumentTypeError, ValueError):
            parser.error(f"argument {flag}: give a file and then a number, not '{path_text}' and '{number_text}'")
        previous = getattr(namespace, self.dest)
        setattr(namespace, self.dest, [*previous, pair] if isinstance(previous, list) else pair)


def expand_home(text: str) -> str:
    """Expand a leading ~ or ~user. Unlike `Path.expanduser`, this leaves "./~" and an unknown user as they are."""
    return os.path.expanduser(text)  # noqa: PTH111


def _parse_path(text: str) -> Path:
    if not text:  # as from an unset variable; Path would take it for the current directory
        raise ArgumentTypeError("the path is empty")
    return Path(expand_home(text))


def _parse_fps(text: str) -> Fraction:
    try:
        return parse_frame_rate(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def build_integer_type(minimum: int, maximum: int) -> Callable[[str], int]:
    """Return an argparse `type` that accepts integers from `minimum` to `maximum`, inclusive."""

    def parse_integer(text: str) -> int:
        if not minimum <= int(text) <= maximum:
            raise ArgumentTypeError(f"{text} is out of range; give a number from {minimum} to {maximum}")
        return int(text)

    parse_integer.__name__ = "integer"  # argparse reports "invalid integer value"
    return parse_integer


def add_integer_option(
    parser: ArgumentParser, flag: str, default: int, minimum: int, maximum: int, description: str
) -> None:
    """Add a bounded integer option whose help shows its default."""
    integer_type, help_text = build_integer_type(minimum, maximum), f"{description} (default: {default})"
    parser.add_argument(flag, type=integer_type, default=default, metavar="N", help=help_text)


def add_paths_option(parser: ArgumentParser, flag: str, description: str) -> None:
    """Add a repeatable option that collects paths in a list."""
    parser.add_argument(flag, type=Path, nargs="+", action="extend", default=[], metavar="PATH", help=description)


def add_output_option(parser: ArgumentParser, metavar: str, description: str | None = None) -> None:
    """Add the required --output."""
    parser.add_argument("-o", "--output", type=Path, required=True, metavar=metavar, help=description)


def add_device_option(parser: ArgumentParser) -> None:
    """Add --device. `execute_command` replaces "auto" by the selected device."""
    help_text = "cpu, cuda, cuda:N or mps (default: a working CUDA GPU or cpu)"
    parser.add_argument("--device", default="auto", metavar="D", help=help_text)


def _parse_faces(text: str) -> int | str | list[int]:
    try:
        if "," in text:
            return [int(index) for index in text.split(",")]
        return text if text == ALL_FACES else int(text)
    except ValueError:
        raise ArgumentTypeError(f"give an index, a list such as 0,2 or '{ALL_FACES}', not '{text}'") from None


def _parse_single_face(text: str) -> int:
    if not isinstance(face := _parse_faces(text), int):
        raise ArgumentTypeError(f"this command takes one person, not '{text}'; give one index, from 0")
    return face


def add_face_option(parser: ArgumentParser, accepts_group: bool = False) -> None:
    """Add --face: an index or, if `accepts_group`, also a list of them or ALL_FACES."""
    help_text = "the face's index; 0 is the largest" + (f". A group is {ALL_FACES} or 0,2,3" if accepts_group else "")
    face_type = _parse_faces if accepts_group else _parse_single_face
    parser.add_argument("--face", type=face_type, metavar="N", help=help_text)


def add_edge_options(parser: ArgumentParser) -> None:
    """Add the options that `get_edge_options` reads."""
    parser.add_argument("--choke", type=float, default=0, metavar="PIXELS", help="erodes the matte; negative spreads")
    parser.add_argument("--feather", type=float, default=0, metavar="PIXELS", help="blurs the matte's outline")
    parser.add_argument("--despill", type=float, default=1, metavar="X", help="from 0 to 1 (the default)")


def get_edge_options(arguments: Namespace) -> dict[str, float]:
    """Return the keyword arguments `choke`, `feather` and `despill` of a lift."""
    return {name: getattr(arguments, name) for name in ("choke", "feather", "despill")}


def add_mask_option(parser: ArgumentParser) -> None:
    """Add --mask."""
    parser.add_argument("--mask", type=Path, metavar="FILE", help="a custom matte, white on the person")


def add_lift_options(parser: ArgumentParser, accepts_group: bool = False) -> None:
    """Add the options that select the device, the engine and the person."""
    add_device_option(parser)
    parser.add_argument(
        "--engine", default="auto", metavar="NAME", help="auto (the default), mesh, ot3 or lite2relight"
    )
    add_face_option(parser, accepts_group)


def add_photo_options(parser: ArgumentParser) -> None:
    """Add the input photo, its mask and the lift options."""
    add_lift_options(parser, accepts_group=True)
    parser.add_argument("photo", type=Path, help="a JPEG, PNG, TIFF, WebP, HEIC or EXR image of a person")
    add_mask_option(parser)
    add_edge_options(parser)


def add_light_options(parser: ArgumentParser) -> None:
    """Add the options that `Lighting` reads."""
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--hdri", type=Path, metavar="FILE", help="an equirectangular .hdr or .exr")
    source.add_argument("--reference", type=Path, metavar="PHOTO", help="a portrait that shows the target light")
    parser.add_argument("--reference-mask", type=Path, metavar="FILE", help="a custom matte of the reference's person")
    blend_help = "a second reference, from 0 to 1"
    parser.add_argument("--blend", nargs=2, action=_PathAndNumberAction, metavar=("PHOTO", "WEIGHT"), help=blend_help)
    parser.add_argument("--composite", action="store_true", help="composite over the reference's background")
    parser.add_argument("--rotation", type=float, default=0, metavar="DEG", help="of the light, as in a Mapping node")
    parser.add_argument("--strength", type=float, default=1, metavar="X", help="of the light (default: 1)")
    parser.add_argument("--exposure", type=float, default=0, metavar="STOPS")
    parser.add_argument("--shadow-softness", type=float, default=0, metavar="X", help="from 0 (the default) to 1")
    parser.add_argument("--highlights", type=float, default=1, metavar="X", help="their strength (default: 1)")
    parser.add_argument("--photo-light", type=float, default=0, metavar="X", help="the fraction to keep, from 0 to 1")


def add_lite2relight_options(parser: ArgumentParser) -> None:
    """Add --edit and --crop, which only the lite2relight engine supports."""
    edit_help = "lite2relight: a latent direction"
    parser.add_argument(
        "--edit", nargs=2, action=_PathAndNumberAction, default=[], metavar=("FILE", "STRENGTH"), help=edit_help
    )
    parser.add_argument("--crop", action="store_true", help="lite2relight: the network's raw 512-pixel image")


def add_view_options(parser: ArgumentParser) -> None:
    """Add the angles of a fixed camera, and --passes."""
    parser.add_argument("--yaw", type=float, default=0, metavar="DEG", help="moves the camera to the right")
    parser.add_argument("--pitch", type=float, default=0, metavar="DEG", help="raises the camera")
    parser.add_argument("--passes", action="store_true", help="add albedo, highlights, normals and more to an .exr")


def add_sequence_options(parser: ArgumentParser) -> None:
    """Add the options of an output directory of frames and a video."""
    add_output_option(parser, "DIRECTORY")
    fps_help = f"the video's rate, such as 25, 23.976 or 24000/1001 (default: the movie's timing, or {DEFAULT_FPS})"
    parser.add_argument("--fps", type=_parse_fps, help=fps_help)
    parser.add_argument("--video", choices=["mp4", "gif", "none"], default="mp4", help="(default: mp4)")
    parser.add_argument("--overwrite", action="store_true", help="replace existing frames in the directory")


def add_experiment_options(parser: ArgumentParser) -> None:
    """Add the options that training and evaluation have in common."""
    add_device_option(parser)
    add_output_option(parser, "DIRECTORY")
    parser.add_argument("--vgg", type=Path, metavar="FILE", help="VGG-16's safetensors (default: from Hugging Face)")
    add_paths_option(parser, "--hdri", "equirectangular .hdr or .exr files, or directories of them")
    add_integer_option(parser, "--seed", 0, 0, MAX_SEED, "of every random draw")
