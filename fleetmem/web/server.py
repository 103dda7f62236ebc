"""Serves the page and /metrics on loopback. It only reads."""

import contextlib
import errno
import threading
import time
from collections.abc import Callable, Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import TCPServer
from typing import Any, Protocol

from fleetmem.daemon.background import described
from fleetmem.daemon.view import FleetView
from fleetmem.errors import FleetmemError

DEFAULT_PORT = 19500
_ASSETS = {"/page.css": "text/css; charset=utf-8", "/page.js": "text/javascript; charset=utf-8"}
_POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; "
    "img-src data:; frame-ancestors 'none'"
)
_TEXT = "text/plain; charset=utf-8"


class PageSource(Protocol):
    """The daemon, as far as the server cares."""

    fleet_view: FleetView
    log: Callable[[str], None]


class _Server(ThreadingHTTPServer):
    def __init__(self, port: int, source: PageSource) -> None:
        self.source = source
        super().__init__(("127.0.0.1", port), _Handler)

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer's would ask DNS for this machine's name


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        try:
            status, kind, body = self._answer(self.path.partition("?")[0])
        except Exception as error:  # noqa: BLE001 - logged, and the page shows that it is out of date
            self.server.source.log(f"the status page failed: {described(error)}")
            status, kind, body = HTTPStatus.INTERNAL_SERVER_ERROR, _TEXT, b"See the controller's log.\n"
        with contextlib.suppress(ConnectionError):  # the reader has gone
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Content-Security-Policy", _POLICY)
            self.send_header("X-Content-Type-Options", "nosniff")
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """A scrape every few seconds is no news."""

    def _answer(self, path: str) -> tuple[HTTPStatus, str, bytes]:
        fleet_view = self.server.source.fleet_view
        # Any web site can point a name of its own at 127.0.0.1, and would then read the page.
        named = self.headers.get("Host", "localhost").lower()
        if not any(
            named == name or named.startswith(f"{name}:") for name in ("127.0.0.1", "localhost", "[::1]")
        ):
            return HTTPStatus.FORBIDDEN, _TEXT, b"Ask for this page as localhost or 127.0.0.1.\n"
        if path == "/":
            from fleetmem.web.page import render_page

            return HTTPStatus.OK, "text/html; charset=utf-8", render_page(fleet_view, time.time()).encode()
        if path == "/metrics":
            from fleetmem.web.metrics import render_metrics

            return HTTPStatus.OK, "text/plain; version=0.0.4; charset=utf-8", render_metrics(fleet_view)
        if path in _ASSETS:
            return HTTPStatus.OK, _ASSETS[path], Path(__file__).with_name(path[1:]).read_bytes()
        return HTTPStatus.NOT_FOUND, _TEXT, b"There is / and there is /metrics.\n"


@contextlib.contextmanager
def serve_page(source: PageSource, port: int | None = None) -> Iterator[str]:
    """Yields the page's URL. Port 0 is any free one."""
    try:
        server = _Server(DEFAULT_PORT if port is None else port, source)
    except OSError as error:
        if port is not None or error.errno != errno.EADDRINUSE:
            raise FleetmemError(
                f"Cannot serve the status page on port {port or DEFAULT_PORT}: {error.strerror}. "
                "Choose another with --port, or do without it with --no-page."
            ) from error
        # A port that nobody asked for is no reason to leave a fleet unwatched.
        source.log(f"Port {DEFAULT_PORT} is taken, so the status page gets another. Fix one with --port.")
        server = _Server(0, source)
    threading.Thread(target=server.serve_forever, name="page", daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_address[1]}/"
    finally:
        server.shutdown()
        server.server_close()
