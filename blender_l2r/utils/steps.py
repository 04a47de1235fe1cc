"""Cooperative multitasking: a long operation is a generator that yields often, driven by a timer or a plain loop."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

Result = TypeVar("Result")


@dataclass(frozen=True)
class Step:
    """The progress report that an operation yields."""

    text: str
    fraction: float  # of the whole operation, 0..1
    waiting: bool = False  # blocked until another process responds


Steps = Generator[Step, None, Result]


def scale_progress(steps: Steps[Result], index: int, count: int) -> Steps[Result]:
    """Run `steps` as part `index` of an operation that has `count` equal parts."""
    with closing(steps):
        while True:
            try:
                step = next(steps)
            except StopIteration as stop:
                result: Result = stop.value
                return result
            yield Step(f"{index + 1}/{count}: {step.text}", (index + step.fraction) / count, step.waiting)
