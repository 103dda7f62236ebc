"""A scripted model for Hermes to talk with. It also stands in for Anthropic's API and for a Honcho server."""

import json
import re
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.waiting import free_port

ANSWER = "Noted."
_CREATED = "2026-01-01T00:00:00Z"


@dataclass
class Heard:
    path: str
    key: str
    body: dict

    @property
    def prompt(self):
        return "\n".join(str(message.get("content")) for message in self.body["messages"])

    @property
    def tools(self):
        return [tool["function"]["name"] for tool in self.body.get("tools", ())]


class ChatModel(ThreadingHTTPServer):
    """Says ANSWER, after making each of the tool calls given to `will_call`. `extracts` is for Runtime Memory."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", free_port()), _Handler)
        self.origin = f"http://127.0.0.1:{self.server_address[1]}"
        self.url = f"{self.origin}/v1"
        self.heard, self.calls_due, self.extracts = [], [], []
        self.conclusions, self.loses_replies = [], False  # Honcho's
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def will_call(self, tool, **arguments):
        self.calls_due.append({"name": tool, "arguments": json.dumps(arguments)})

    @property
    def last_turn(self):
        """The agent's own latest request: titles and summaries come without tools."""
        return [heard for heard in self.heard if heard.path.endswith("/completions") and heard.tools][-1]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._send({}, 200 if self.path == "/health" else 404)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        key = self.headers.get("x-api-key") or self.headers.get("Authorization", "").removeprefix("Bearer ")
        self.server.heard.append(Heard(self.path, key, body))
        if self.path.endswith("/chat/completions"):
            self._chat(body)
        elif self.path.startswith("/v1/messages"):
            text = json.dumps({"memories": self.server.extracts, "summary": "A talk."})
            usage = {"input_tokens": 1, "output_tokens": 1}
            content = [{"type": "text", "text": text}]
            self._send(
                {"id": "m", "type": "message", "role": "assistant", "content": content, "usage": usage}
            )
        elif "/conclusions" in self.path:
            self._conclusions(body)
        elif self.path.startswith("/v3/workspaces"):
            owner = {"workspace_id": self.path.split("/")[3]} if self.path.endswith("/peers") else {}
            self._send(
                {"id": body.get("id"), "created_at": _CREATED, "metadata": {}, "configuration": {}} | owner
            )
        else:
            self._send({}, 404)

    def _conclusions(self, body):
        """One to a page, so that a reader has to turn them."""
        stored = self.server.conclusions
        if page := re.search(r"/list\?.*page=(\d+)", self.path):
            number = int(page[1])
            return self._send({"items": stored[number - 1 : number], "page": number, "pages": len(stored)})
        new = [{"id": item["content"], "created_at": _CREATED} | item for item in body["conclusions"]]
        stored += new
        return self._send(new, 503 if self.server.loses_replies else 200)

    def _chat(self, body):
        message, reason = {"role": "assistant", "content": ANSWER}, "stop"
        if body.get("tools") and self.server.calls_due:
            call = {"index": 0, "id": f"call-{len(self.server.heard)}", "type": "function"}
            message = {"role": "assistant", "tool_calls": [call | {"function": self.server.calls_due.pop(0)}]}
            reason = "tool_calls"
        reply = {"id": "chat", "created": 1, "model": body["model"]}
        if not body.get("stream"):
            return self._send(
                reply | {"choices": [{"index": 0, "message": message, "finish_reason": reason}]}
            )
        steps = ({"delta": message}, {"delta": {}, "finish_reason": reason})
        chunks = [*(json.dumps(reply | {"choices": [{"index": 0} | step]}) for step in steps), "[DONE]"]
        return self._send("".join(f"data: {chunk}\n\n" for chunk in chunks), kind="text/event-stream")

    def _send(self, content, status=200, kind="application/json"):
        payload = (content if isinstance(content, str) else json.dumps(content)).encode()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, *_):
        """`heard` is its log."""
