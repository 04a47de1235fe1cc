"""The Cycles worker's entry point. A request's kind names a function, and its `arguments` are passed to it."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

from ...protocol import Message, Payload, run_worker
from . import people, scene

_HANDLERS: Mapping[str, Callable[..., Any]] = MappingProxyType(
    {
        "reset_scene": scene.reset_scene,
        "import_person": people.import_person,
        "build_person": people.build_person,
        "transform_person": people.transform_person,
        "set_sun_lights": scene.set_sun_lights,
        "set_world": scene.set_world,
        "render_view": scene.render_view,
    }
)


def main() -> None:
    """Serve requests until standard input closes."""
    run_worker(_handle_request)


def _handle_request(request: Message) -> Payload:
    return {"value": _HANDLERS[request.kind](*request.fields["arguments"])}, {}
