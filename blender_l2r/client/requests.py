"""Request and response exchanges, as step generators."""

from collections.abc import Callable
from typing import Any

from ..protocol import Message, Payload
from ..utils.errors import UserError
from ..utils.steps import Step, Steps
from .connection import Connection


def wait_for_response(connection: Connection, request_id: int, text: str, start: float, end: float) -> Steps[Message]:
    """Return the request's result, or raise its error. Its progress fills the bar from `start` to `end`."""
    fraction = start
    try:
        while True:
            response = connection.receive_response(request_id)
            if response is None:
                yield Step(text, fraction, not connection.transfer_chunks())
            elif response.kind == "progress":
                text, fraction = response.fields["step"], start + (end - start) * response.fields["fraction"]
            elif response.kind == "result":
                return response
            else:
                raise UserError(response.fields.get("message", "The backend cancelled the request; try again."))
    finally:
        connection.discard_responses(request_id)


def ensure_resource(
    connection: Connection,
    kind: str,
    fields: dict[str, Any],
    load_payload: Callable[[], Steps[Payload]],
    step: Step,
    end: float,
) -> Steps[Message]:
    """Make the backend cache a portrait or a light. `load_payload` runs only on a cache miss."""
    request_id = connection.send_request(kind, fields)
    response = yield from wait_for_response(connection, request_id, step.text, step.fraction, end)
    if not response.fields["known"]:
        payload_fields, arrays = yield from load_payload()
        request_id = connection.send_request(kind, fields | payload_fields, arrays)
        response = yield from wait_for_response(connection, request_id, step.text, step.fraction, end)
    return response
