"""A model hub on the loopback interface, with ranges, redirects and configurable faults."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class HubServer(ThreadingHTTPServer):
    """Serves `files` by repository. `requests` holds the path and the headers of every request."""

    def __init__(self, files):
        super().__init__(("127.0.0.1", 0), _HubHandler)
        self.files, self.requests, self.url = files, [], f"http://127.0.0.1:{self.server_port}"
        self.status, self.content_type, self.supports_ranges = None, "application/octet-stream", True
        self.max_response_bytes = None  # the connection drops after this many bytes
        self.pause_offset, self.resume_event = None, threading.Event()

    def list_offsets(self, repository):
        """Return the first byte of each range of `repository` that was requested."""
        ranges = [headers["Range"] for path, headers in self.requests if path == f"/storage/{repository}"]
        return [int(text.removeprefix("bytes=").removesuffix("-")) for text in ranges]


class _HubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        if self.server.status:
            self.send_error(self.server.status)
        elif "/resolve/" in self.path:
            self.send_response(302)
            self.send_header("Location", f"/storage{self.path.partition('/resolve/')[0]}")
            self.end_headers()
        else:
            with suppress(ConnectionError):
                self.send_file(self.server, self.server.files[self.path.removeprefix("/storage/")])

    def send_file(self, hub, content):
        offset = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-")) if hub.supports_ranges else 0
        self.send_response(206 if hub.supports_ranges else 200)
        self.send_header("Content-Type", hub.content_type)
        self.send_header("Content-Length", str(len(content) - offset))
        self.end_headers()
        if hub.pause_offset and offset < hub.pause_offset:
            self.wfile.write(content[offset : hub.pause_offset])
            hub.resume_event.wait()
            offset = hub.pause_offset
        self.wfile.write(content[offset:][: hub.max_response_bytes])

    def log_message(self, *_):
        pass


@contextmanager
def serve_hub(files):
    with HubServer(files) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.resume_event.set()
            server.shutdown()
