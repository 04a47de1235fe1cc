"""The exception that the add-on reports to the user, and a narrowing check for optional values."""

from typing import TypeVar

Value = TypeVar("Value")


class UserError(Exception):
    """An error whose message is one sentence that names the cause and the remedy."""


def require_value(value: Value | None) -> Value:
    """Return `value`, which Blender's API declares optional but which is never None at the call site."""
    assert value is not None
    return value
