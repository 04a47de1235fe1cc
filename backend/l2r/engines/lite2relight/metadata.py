"""Reading and writing of the JSON files that accompany weights: weights.json and model.json."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import msgspec

from l2r_models.lite2relight import Config

from ...io.files import write_atomically

READ_ERRORS = (OSError, ValueError, msgspec.ValidationError)  # raised for an unreadable or malformed file


def read_fields(path: Path) -> dict[str, Any]:
    """Return the JSON object in `path`, so that its version can be checked before the rest is validated."""
    return msgspec.convert(json.loads(path.read_text()), dict[str, Any])


def pop_version(fields: dict[str, Any], key: str) -> int:
    """Remove and return the integer `fields[key]`."""
    return msgspec.convert(fields.pop(key, None), int)


def parse_record[Record](fields: dict[str, Any], record_type: type[Record]) -> Record:
    """Validate `fields` as `record_type`, which must have the field `config`."""
    record = msgspec.convert(fields, record_type)
    # msgspec ignores unknown keys of a dataclass, but one in config describes an architecture that we cannot build.
    if unknown_keys := fields["config"].keys() - {field.name for field in dataclasses.fields(Config)}:
        raise ValueError(f"config has the unknown keys {sorted(unknown_keys)}")
    return record


def write_metadata(path: Path, versions: dict[str, int], record: msgspec.Struct) -> None:
    """Write `versions` and the fields of `record` to `path` atomically, as one JSON object."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(versions | msgspec.to_builtins(record), indent=1))
