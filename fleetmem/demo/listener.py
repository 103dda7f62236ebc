"""The scripted gateway's HTTP side: a thread for each connection, and a stop that cuts them all."""

import contextlib
import json
import socket
import socketserver
import ssl
import sys
import threading
from collections.abc import Callable
from email.message import Message
from http.server import BaseHTTPRequestHandler
from typing import Any

from fleetmem.demo.replies import Refusal

Respond = Callable[[str, Message, bytes], dict[str, Any] | Refusal]


class Listener(socketserver.ThreadingTCPServer):
    """Serves `respond(path, headers, body)` on a loopback port, from its creation on."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, port: int, respond: Respond, tls: ssl.SSLContext | None = None) -> None:
        self.respond = respond
        self.connections: set[socket.socket] = set()
        super().__init__(("127.0.0.1", port), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.5,), name="gateway", daemon=True).start()

    def close(self) -> None:
        self.socket.shutdown(socket.SHUT_RDWR)  # Wakes the accept loop at once.
        self.shutdown()
        self.server_close()
        for connection in list(self.connections):
            with contextlib.suppress(OSError):  # The caller has closed it already.
                connection.shutdown(socket.SHUT_RDWR)

    def process_request(self, request: Any, client_address: Any) -> None:
        self.connections.add(request)
        super().process_request(request, client_address)

    def close_request(self, request: Any) -> None:
        self.connections.discard(request)
        super().close_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # Callers are killed in mid-call on purpose.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1  # Head and body leave together, or Nagle's algorithm adds 40 ms to each call.
    server: Listener

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = self.server.respond(self.path, self.headers, body)
        refusal = reply if isinstance(reply, Refusal) else None
        if refusal and refusal.status == 0:
            self.close_connection = True
            return
        payload = json.dumps(refusal.to_wire() if refusal else reply).encode()
        self.send_response(refusal.status if refusal else 200)
        if refusal and refusal.retry_after is not None:
            self.send_header("Retry-After", f"{refusal.retry_after:g}")
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)

    do_GET = do_POST

    def log_message(self, format: str, *args: Any) -> None:
        """The gateway's record of calls is its log."""
