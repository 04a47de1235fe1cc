"""The choices of the Device preference, and the names of the backend's devices."""

from dataclasses import dataclass, field

from ..client.requests import wait_for_response
from ..properties.backend_settings import build_backend_command, get_preferences
from ..utils.state import get_state
from ..utils.steps import Steps
from .backend_session import connect_backend

_MAX_GPU_COUNT = 64
_FIRST_GPU_VALUE = 100

# Blender stores the number. The items are static so that a stored choice is valid before any backend has responded.
DEVICE_ITEMS = (
    ("auto", "Automatic", "The first NVIDIA GPU that passes a trial computation, else the CPU", 0),
    ("cpu", "CPU", "Leave the GPU to Blender", 1),
    ("cuda", "CUDA", "The first NVIDIA GPU, with no fallback to the CPU", 2),
    ("mps", "Apple GPU", "The GPU of a Mac with Apple silicon. Experimental", 3),
    *(
        (f"cuda:{index}", f"cuda:{index}", "This NVIDIA GPU, with no fallback to the CPU", _FIRST_GPU_VALUE + index)
        for index in range(_MAX_GPU_COUNT)
    ),
)
_DEFAULT_LABELS = {identifier: label for identifier, label, _, _ in DEVICE_ITEMS}


@dataclass
class _DeviceListing:
    backend_command: list[str] | None = None  # of the backend that reported `names`
    names: dict[str, str] = field(default_factory=dict)


def request_device_names() -> Steps[None]:
    """Request the backend's devices, and record their names."""
    connection = connect_backend()
    response = yield from wait_for_response(connection, connection.send_request("devices", {}), "Listing devices", 0, 1)
    record_device_names(response.fields["devices"])


def record_device_names(names: dict[str, str]) -> None:
    """Record `names`, which maps the current backend's device identifiers to product names."""
    listing = get_state(_DeviceListing)
    listing.backend_command, listing.names = build_backend_command(), names


def get_device_choices() -> dict[str, str]:
    """Return the label of every device to offer, by identifier. The stored choice is always among them."""
    listing, selected = get_state(_DeviceListing), get_preferences().device
    names = listing.names if listing.backend_command == build_backend_command() else {}
    if not names:
        return {identifier: _DEFAULT_LABELS[identifier] for identifier in ("auto", "cpu", "cuda", selected)}
    choices = {"auto": _DEFAULT_LABELS["auto"]} | {
        identifier: f"{name} ({identifier})" if identifier.startswith("cuda") else name
        for identifier, name in names.items()
        if identifier in _DEFAULT_LABELS
    }
    is_present = ("cuda:0" if selected == "cuda" else selected) in choices
    choices.setdefault(selected, _DEFAULT_LABELS[selected] + ("" if is_present else " (not found)"))
    return choices
