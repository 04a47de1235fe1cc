"""The probe worker's entry point: respond to `probe` requests (see docs/protocol.md)."""

from pathlib import Path

from ...protocol import Message, Payload, run_worker
from .images import EnvironmentCache
from .renderer import ProbeRenderer


class ProbeWorker:
    """Keeps the latest scene snapshot loaded between requests."""

    def __init__(self) -> None:
        self._environment_cache = EnvironmentCache()
        self._renderer: ProbeRenderer | None = None

    def handle_request(self, request: Message) -> Payload:
        """Render one probe of the snapshot in the request's `directory`."""
        directory = Path(request.fields["directory"])
        if not directory.exists():  # the client has abandoned the request and deleted its snapshot
            return {}, {}
        if self._renderer is None or self._renderer.directory != directory:
            self._renderer = None  # its datablocks become invalid even if loading fails
            self._renderer = ProbeRenderer(directory, self._environment_cache)
        return self._renderer.render_probe(request.fields["frame"], request.fields["head"])


def main() -> None:
    """Serve requests until standard input closes."""
    run_worker(ProbeWorker().handle_request)
