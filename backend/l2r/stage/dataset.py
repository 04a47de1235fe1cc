"""The data set on disk: a directory with stage.json and one subdirectory of views per subject."""

import re
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors.numpy

from ..core.errors import InputError
from ..core.types import Array, PathLike
from ..io.files import write_atomically
from ..scene.camera import Camera

FORMAT_VERSION = 1
MIN_MATTE = 1e-3  # the smallest divisor when a premultiplied image is converted to straight colour
_MANIFEST_NAME, _VIEW_INDEX_NAME = "stage.json", "views.json"
_DIRECTION_DECIMALS, _DIRECTION_TOLERANCE = 7, 1e-5
_RESERVED_NAME_PATTERN = re.compile(r"Black_F_1|White_F_1|_M_2(?!\d)|lee.?perry|renderpeople|^rp_", re.IGNORECASE)
_SUBJECT_REMEDY = "delete that subject's directory and run the same `l2r stage` command again"


@dataclass(frozen=True, eq=False)
class View:
    """The images of one camera, top row first. Captured subjects have no albedo, normals or depth."""

    camera: Camera
    olat: Array  # [light_count, height, width, 3]: linear, premultiplied, under a light of unit irradiance
    matte: Array  # [height, width] in 0..1
    albedo: Array | None = None  # [height, width, 3]: linear, straight
    normals: Array | None = None  # [height, width, 3]: X right, Y up, Z towards the camera
    depth: Array | None = None  # [height, width]: metres along the camera's axis; 0 outside the person

    def unpremultiply(self, image: Array) -> Array:
        """Divide a premultiplied `image` [height, width, 3] of this view by the matte."""
        divisor = np.maximum(self.matte, MIN_MATTE)
        straight: Array = image / divisor[..., None]
        return straight


@dataclass(frozen=True)
class Manifest:
    """The content of stage.json; the field names are its keys."""

    format: int
    settings: dict[str, Any]  # must stay the same when subjects are added
    lamps: list[tuple[float, float, float]]  # unit vectors towards the lights
    subjects: list[str]


class ViewRecord(msgspec.Struct, frozen=True):
    """An entry of views.json: a view's camera, and the length and checksum of its file."""

    camera: Camera
    byte_count: int = msgspec.field(name="bytes")
    crc32: int


@dataclass(frozen=True)
class Subject:
    """One person of a data set, whose views are read on demand."""

    directory: Path
    lamps: Array = field(repr=False, compare=False)  # [light_count, 3]: unit vectors towards the lights
    views: list[ViewRecord] = field(repr=False)

    @property
    def name(self) -> str:
        return self.directory.name

    @property
    def is_reserved(self) -> bool:
        """Whether the subject belongs to the evaluation set, which training excludes."""
        return bool(_RESERVED_NAME_PATTERN.search(self.name))

    def view(self, index: int = 0) -> View:
        """Read and verify view `index`; 0 is frontal. `olat` stays float16 and the other arrays are float32."""
        path, record = _get_view_path(self.directory, index), self.views[index]
        try:
            data = path.read_bytes()
            if zlib.crc32(data) != record.crc32:
                raise ValueError(f"CRC-32 differs from {record.crc32}")
            arrays = safetensors.numpy.load(data)
            olat = arrays.pop("olat")
            if olat.shape != (len(self.lamps), *arrays["matte"].shape, 3):
                raise ValueError(f"olat has the wrong shape {olat.shape}")
            return View(record.camera, olat, **{name: array.astype(np.float32) for name, array in arrays.items()})
        except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
            raise InputError(f"{path} is damaged; {_SUBJECT_REMEDY}.") from error


def open_stage(directory: PathLike, unfinished: bool = False) -> list[Subject]:
    """Return the subjects of a data set. One that is not yet rendered is an error, or skipped if `unfinished`."""
    directory = Path(directory)
    manifest, subjects = read_manifest(directory), []
    for name in manifest.subjects:
        if not is_finished(directory / name):
            if unfinished:
                continue
            raise InputError(
                f"{directory} lacks the subject {name}; run the same `l2r stage` command again to finish it."
            )
        records = read_json(directory / name / _VIEW_INDEX_NAME, list[ViewRecord], _SUBJECT_REMEDY)
        for index, record in enumerate(records):
            path = _get_view_path(directory / name, index)
            if not path.is_file() or path.stat().st_size != record.byte_count:
                raise InputError(f"{path} is missing or truncated; {_SUBJECT_REMEDY}.")
        subjects.append(Subject(directory / name, np.array(manifest.lamps), records))
    return subjects


def read_manifest(directory: Path) -> Manifest:
    """Read and validate the stage.json in `directory`."""
    path, remedy = directory / _MANIFEST_NAME, "delete it and run the same `l2r stage` command again"
    if not path.is_file():
        raise InputError(f"{directory} has no {_MANIFEST_NAME}; give a directory that `l2r stage` wrote.")
    if read_json(path, dict[str, Any], remedy).get("format") not in (None, FORMAT_VERSION):
        raise InputError(f"{directory} was written by a newer L2R; update, or render it again.")
    manifest = read_json(path, Manifest, remedy)
    if not manifest.lamps or any(Path(name).name != name or name in ("", "..") for name in manifest.subjects):
        raise InputError(f"{path} is damaged; {remedy}.")
    return manifest


def declare_dataset(
    directory: Path, settings: dict[str, Any], light_directions: Array, subject_names: list[str]
) -> None:
    """Create a manifest, or add `subject_names` to one with the same `settings` and `light_directions` [count, 3].

    Earlier subjects that were never rendered and are not in `subject_names` are removed from the manifest.
    """
    if invalid_names := [name for name in subject_names if name.encode(errors="replace").decode() != name]:
        raise InputError(f"The subject's name {invalid_names[0]} is not valid UTF-8; rename it.")
    if (directory / _MANIFEST_NAME).exists():
        previous = read_manifest(directory)
        _check_compatibility(directory, previous, settings, light_directions)
        retained_names = [name for name in previous.subjects if name in subject_names or is_finished(directory / name)]
        subject_names = retained_names + subject_names
    rounded_directions = light_directions.round(_DIRECTION_DECIMALS).tolist()
    manifest = Manifest(FORMAT_VERSION, settings, rounded_directions, list(dict.fromkeys(subject_names)))
    _write_json(directory / _MANIFEST_NAME, manifest)


def _check_compatibility(directory: Path, manifest: Manifest, settings: dict[str, Any], directions: Array) -> None:
    for key, value in msgspec.json.decode(msgspec.json.encode(settings)).items():
        if (stored_value := manifest.settings.get(key)) != value:
            raise InputError(
                f"{directory} was made with {key.replace('_', ' ')} {stored_value}, not {value}; "
                "keep that, or choose another directory."
            )
    if np.shape(manifest.lamps) != directions.shape or not np.allclose(
        manifest.lamps, directions, atol=_DIRECTION_TOLERANCE
    ):
        raise InputError(f"{directory} was made with other lights; choose another directory.")


def is_finished(subject_directory: Path) -> bool:
    """Return whether all views of a subject have been written."""
    return (subject_directory / _VIEW_INDEX_NAME).is_file()


def write_subject(subject_directory: Path, views: Iterable[View]) -> None:
    """Write `views`, then views.json, so that an interrupted subject counts as not rendered."""
    records = [_write_view(subject_directory, index, view) for index, view in enumerate(views)]
    _write_json(subject_directory / _VIEW_INDEX_NAME, records)


def _write_view(subject_directory: Path, index: int, view: View) -> ViewRecord:
    layers = {"olat": view.olat, "matte": view.matte, "albedo": view.albedo, "normals": view.normals}
    arrays: dict[str, Array] = {
        name: np.ascontiguousarray(layer, np.float16) for name, layer in layers.items() if layer is not None
    }
    if view.depth is not None:
        arrays["depth"] = view.depth.astype(np.float32)
    data = safetensors.numpy.save(arrays)
    with write_atomically(_get_view_path(subject_directory, index)) as temporary_path:
        temporary_path.write_bytes(data)
    return ViewRecord(view.camera, len(data), zlib.crc32(data))


def _get_view_path(subject_directory: Path, index: int) -> Path:
    return subject_directory / f"view_{index:02}.safetensors"


def read_json[Record](path: Path, record_type: type[Record], remedy: str) -> Record:
    """Decode `path` as `record_type`, or raise an InputError whose message ends with `remedy`."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=record_type)
    except (OSError, msgspec.DecodeError, InputError) as error:
        raise InputError(f"{path} is missing or damaged ({error}); {remedy}.") from error


def _write_json(path: Path, record: object) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(msgspec.json.format(msgspec.json.encode(record), indent=1))
