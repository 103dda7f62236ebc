"""Put a request to Hy-Memory's own HTTP handler, with no socket in between."""

import io
import json
from typing import Any

from . import names

Reply = tuple[int, Any]  # status and JSON body


def ask(method: str, path: str, body: dict[str, Any] | None = None) -> Reply:
    handler_class = names.find("server:MemoryHTTPHandler")
    handler = handler_class.__new__(handler_class)  # its constructor would serve a connection
    request, reply, statuses = json.dumps(body or {}).encode(), io.BytesIO(), list[int]()
    handler.path = path
    handler.headers = {"Content-Length": str(len(request))}
    handler.rfile, handler.wfile = io.BytesIO(request), reply
    handler.send_response = statuses.append
    handler.send_header = handler.end_headers = lambda *_: None
    getattr(handler, f"do_{method}")()
    return statuses[0], json.loads(reply.getvalue())
