"""A restricted unpickler that reads PyTorch and StyleGAN checkpoints without executing their code.

It never imports a module. A few globals resolve to replacements defined here, and all others to `ObjectStub`.
"""

import pickle
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..core.errors import InputError
from ..core.types import Array

MAX_BYTES = 8 << 30
_LAYOUT_VALUE_LIMIT = 1 << 31  # for a tensor's offset, lengths and strides
# A stored module can contain itself, so traversal is bounded.
_MAX_MODULE_COUNT = 100_000
_MAX_MODULE_PATH_LENGTH = 200
_LEGACY_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
_STORAGE_DTYPES: Mapping[str, str] = {
    "FloatStorage": "<f4",
    "HalfStorage": "<f2",
    "DoubleStorage": "<f8",
    "LongStorage": "<i8",
}


class ObjectStub:
    """Replaces any pickled class, function or instance. It stores its `state`, and discards arguments and items."""

    state: Any = None

    def __init__(self, *arguments: object, **keywords: object) -> None:
        pass

    def __call__(self, *arguments: object) -> "ObjectStub":
        return ObjectStub()

    def __setstate__(self, state: object) -> None:
        self.state = state

    def __setitem__(self, key: object, value: object) -> None:
        pass

    def extend(self, items: object) -> None:
        """Discard the items of a pickled list or set."""

    append = add = extend


class _StatelessDict(dict[Any, Any]):
    def __setstate__(self, state: object) -> None:
        """Discard instance attributes, such as a state dict's `_metadata`."""


@dataclass(eq=False)
class _Storage:
    dtype: str | None
    content: bytes = b""


@dataclass(eq=False)
class StoredTensor:
    """A tensor as the file describes it, not yet validated. `offset` and `strides` count elements."""

    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def to_array(self) -> Array:
        """Return a read-only view of the storage. Raise ValueError if the layout is invalid or out of bounds."""
        try:
            if self.storage.dtype not in _STORAGE_DTYPES.values():
                raise ValueError("a tensor is not float, half, double or long")
            dtype = np.dtype(self.storage.dtype)
            layout = self.offset, *self.shape, *self.strides
            if not all(type(value) is int and 0 <= value < _LAYOUT_VALUE_LIMIT for value in layout):
                raise ValueError("a tensor's offset, shape or strides are not non-negative 32-bit integers")
            axes = zip(self.shape, self.strides, strict=True)
            last_index = self.offset + sum((length - 1) * stride for length, stride in axes)
            if (last_index + 1) * dtype.itemsize > len(self.storage.content):
                raise ValueError("a tensor reaches outside its storage")
            byte_strides = [stride * dtype.itemsize for stride in self.strides]
            return np.ndarray(self.shape, dtype, self.storage.content, self.offset * dtype.itemsize, byte_strides)
        except (TypeError, AttributeError) as error:
            raise ValueError("a tensor is malformed") from error


def read_checkpoint(path: Path, display_name: str) -> Any:
    """Return the file's root object, built from plain values, `ObjectStub` and `StoredTensor`.

    `display_name` is the file's name in error messages.
    """
    with path.open("rb") as stream:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{display_name} is larger than {MAX_BYTES >> 30} GiB; choose the released file.")
        try:
            is_zip = stream.read(2) == b"PK"
            stream.seek(0)
            return _read_zip(stream) if is_zip else _read_pickle_stream(stream)
        except Exception as error:  # a damaged pickle can raise any exception
            raise InputError(f"{display_name} is truncated, damaged or not a checkpoint; download it again.") from error


def get_module_state(module: Any, key: str) -> dict[Any, Any]:
    """Return the dictionary `key`, such as "_modules", of a stored `nn.Module`; an empty one if it has none."""
    state = module.state if isinstance(module, ObjectStub) else None
    entry = state.get(key) if isinstance(state, dict) else None
    return entry if isinstance(entry, dict) else {}


def collect_named_tensors(root: Any) -> dict[str, StoredTensor]:
    """Return the tensors of a stored state dict or `nn.Module` under their dotted names."""
    entries = dict(root) if isinstance(root, dict) else {}
    module_queue = [("", root)]
    for prefix, module in module_queue:
        for key in ("_parameters", "_buffers"):
            members = get_module_state(module, key).items()
            entries |= {prefix + name: member for name, member in members if isinstance(name, str)}
        if len(module_queue) < _MAX_MODULE_COUNT and len(prefix) < _MAX_MODULE_PATH_LENGTH:
            children = get_module_state(module, "_modules").items()
            module_queue += [(f"{prefix}{name}.", child) for name, child in children if isinstance(name, str)]
    return {name: entry for name, entry in entries.items() if isinstance(entry, StoredTensor)}


class _RestrictedUnpickler(pickle._Unpickler):
    """Derives from the pure-Python unpickler, because a file can make the C one allocate an unbounded memo."""

    def __init__(self, stream: IO[bytes], storages: dict[str, _Storage]) -> None:
        super().__init__(stream, encoding="latin1")
        self._storages = storages

    def find_class(self, module: str, name: str) -> Any:
        # Every call returns a new object, because a pickle can set attributes on the result.
        if name in ("OrderedDict", "EasyDict", "dict"):
            return type(name, (_StatelessDict,), {})
        if replacement := _GLOBAL_REPLACEMENTS.get((module, name)):
            return partial(replacement)
        return type("ObjectStub", (ObjectStub,), {"dtype": _STORAGE_DTYPES.get(name)})

    def persistent_load(self, persistent_id: Any) -> _Storage:
        _, storage_class, key, *_ = persistent_id
        return self._storages.setdefault(str(key), _Storage(storage_class.dtype))


def _read_zip(stream: IO[bytes]) -> Any:
    """Read PyTorch's zip format: one pickle, and one entry per storage."""
    with zipfile.ZipFile(stream) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
            raise ValueError(f"the uncompressed size exceeds {MAX_BYTES} bytes")
        pickle_name = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
        storages: dict[str, _Storage] = {}
        root = _RestrictedUnpickler(BytesIO(archive.read(pickle_name)), storages).load()
        for key, storage in storages.items():
            storage.content = archive.read(f"{pickle_name.removesuffix('.pkl')}/{key}")
        return root


def _read_pickle_stream(stream: IO[bytes]) -> Any:
    """Read a plain pickle, or PyTorch's legacy format: five pickles, followed by the storages."""
    storages: dict[str, _Storage] = {}
    first_object = _RestrictedUnpickler(stream, storages).load()
    if type(first_object) is not int or first_object != _LEGACY_MAGIC_NUMBER:
        return first_object
    _, _, root, storage_keys = (_RestrictedUnpickler(stream, storages).load() for _ in range(4))
    for key in storage_keys:
        storage = storages[key]
        element_count = int.from_bytes(stream.read(8), "little")
        byte_count = element_count * (np.dtype(storage.dtype).itemsize if storage.dtype else 0)
        storage.content = stream.read(min(byte_count, MAX_BYTES))
        if len(storage.content) != byte_count:
            raise EOFError
    return root


def _rebuild_persistent_object(metadata: dict[str, Any]) -> ObjectStub:
    """Keep the state of a StyleGAN module, and discard the source code that is stored with it."""
    module = ObjectStub()
    module.state = metadata["state"]
    return module


def _reconstruct_object(cls: object, base_class: object, state: object) -> _StatelessDict | ObjectStub:
    return _StatelessDict(state) if isinstance(state, dict) else ObjectStub()


_GLOBAL_REPLACEMENTS: Mapping[tuple[str, str], Callable[..., Any]] = {
    ("torch._utils", "_rebuild_tensor_v2"): lambda *arguments: StoredTensor(*arguments[:4]),
    ("torch._utils", "_rebuild_parameter"): lambda tensor, *_: tensor,
    ("torch._utils", "_rebuild_parameter_with_state"): lambda tensor, *_: tensor,
    ("torch.storage", "_load_from_bytes"): lambda content: _read_pickle_stream(BytesIO(content)),
    ("torch_utils.persistence", "_reconstruct_persistent_obj"): _rebuild_persistent_object,
    ("_codecs", "encode"): lambda text, _: str.encode(text, "latin1"),  # bytes in pickle protocols 0 to 2
    ("copyreg", "_reconstructor"): _reconstruct_object,
}
