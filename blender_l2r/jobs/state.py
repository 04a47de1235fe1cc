"""The running job and the last error, as the panels show them."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ..utils.steps import Step, Steps


@dataclass
class Job:
    """A step generator that a timer advances."""

    steps: Steps[None]
    undo_name: str | None  # of the undo step to push on success; None for a job that changes no file data
    step: Step  # the last one yielded
    last_redraw_time: float = 0


@dataclass
class JobState:
    """At most one job runs at a time."""

    current_job: Job | None = None
    last_error: str = ""
    preemption_callbacks: list[Callable[[], None]] = field(default_factory=list)  # stop other users of the backend
