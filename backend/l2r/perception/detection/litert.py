"""Inference of MediaPipe models with the LiteRT interpreter."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from ...core.types import Array
from ...io.model_files import ensure_checkpoint

_MAX_THREAD_COUNT = 4
_STDERR_DESCRIPTOR = 2
_INTERPRETER_LOCK = threading.Lock()


def run_model(model_name: str, pixels: Array) -> list[Array]:
    """Return the model's outputs, without the batch axis, for one input [size, size, 3]. Thread-safe."""
    with _INTERPRETER_LOCK:
        interpreter = _load_interpreter(model_name)
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], pixels[None].astype(np.float32))
        interpreter.invoke()
        return [interpreter.get_tensor(output["index"])[0] for output in interpreter.get_output_details()]


@cache
def _load_interpreter(model_name: str) -> Interpreter:
    thread_count = min(os.cpu_count() or 1, _MAX_THREAD_COUNT)
    interpreter = Interpreter(model_content=ensure_checkpoint(model_name).read_bytes(), num_threads=thread_count)
    # LiteRT logs the creation of its delegate to standard error, and has no setting to disable that.
    with _discard_native_stderr():
        interpreter.allocate_tensors()
    return interpreter


@contextmanager
def _discard_native_stderr() -> Iterator[None]:
    """Redirect the file descriptor, because `contextlib.redirect_stderr` does not affect native code."""
    saved_descriptor = os.dup(_STDERR_DESCRIPTOR)
    try:
        with Path(os.devnull).open("wb") as null_device:
            os.dup2(null_device.fileno(), _STDERR_DESCRIPTOR)
        yield
    finally:
        os.dup2(saved_descriptor, _STDERR_DESCRIPTOR)
        os.close(saved_descriptor)
