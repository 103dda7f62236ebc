"""HTTP on the socket that the node lends to one runner after another."""

import json
import re
import select
import socket
import threading
from dataclasses import asdict
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import unquote

from . import effects, moves
from .attempts.registry import Attempts
from .attempts.writes import Write
from .bank import Bank
from .catalog import all_ids, memories_among
from .conversations import conversation_with
from .digest import digest
from .errors import RequestError
from .hy_memory.client import Reply
from .listing import LIST
from .logs import describe, log
from .reads import SEARCH, read, try_embedder, try_extraction

READ_POSTS = (SEARCH, LIST, "/api/v1/user_profile")
ATTEMPT = re.compile(r"/fleetmem/attempts/([^/]+)(?:/(commit|undo))?")


def _has_hung_up(connection: socket.socket) -> bool:
    poller = select.poll()
    poller.register(connection, select.POLLHUP)
    return bool(poller.poll(0))


class Server:
    def __init__(self, bank: Bank, attempts: Attempts) -> None:
        self._bank = bank
        self._attempts = attempts
        self._in_trials: set[threading.Thread] = set()

    def serve(self, listener: socket.socket, stop_fd: int) -> None:
        """Once told to stop, answer what was accepted. The rest waits for the next runner."""
        listener.setblocking(False)
        in_flight: list[threading.Thread] = []
        while stop_fd not in select.select([listener.fileno(), stop_fd], [], [])[0]:
            try:
                connection, _ = listener.accept()
            except (BlockingIOError, ConnectionAbortedError):
                continue
            in_flight = [thread for thread in in_flight if thread.is_alive()]
            in_flight.append(threading.Thread(target=self._converse, args=[connection], daemon=True))
            in_flight[-1].start()
        for thread in in_flight:
            # A trial stores nothing and may take minutes, in which searches would wait for the next runner.
            while thread.is_alive() and thread not in self._in_trials:
                thread.join(0.05)

    def _converse(self, connection: socket.socket) -> None:
        with connection:
            if _has_hung_up(connection):
                return  # it was left for a runner that died, and the node has gone on without it
            try:
                _Handler(connection, ("node", 0), self)  # type: ignore[arg-type]
            except ConnectionError:
                log.warning("the node hung up before its answer was ready")

    def answer(self, method: str, target: str, body: dict[str, Any]) -> Reply:
        path = target.partition("?")[0].rstrip("/")
        if attempt := ATTEMPT.fullmatch(path):
            return self._answer_about(unquote(attempt[1]), method, attempt[2])
        match method, path:
            case "GET", "/fleetmem/facts":
                return 200, self._bank.facts()
            case "GET", "/fleetmem/catalog/ids":
                return 200, {"ids": all_ids(self._bank)}
            case "POST", "/fleetmem/catalog/memories":
                return 200, {"memories": memories_among(self._bank, body["ids"])}
            case "POST", "/fleetmem/catalog/conversation":
                return 200, conversation_with(self._bank, body["id"])
            case "POST", "/fleetmem/move/ids":
                return 200, {
                    "ids": moves.belongings(self._bank, body["user_id"], body["agent_id"], body["ownerless"])
                }
            case "POST", "/fleetmem/move/pack":
                return 200, {"things": moves.pack(self._bank, body["ids"])}
            case "POST", "/fleetmem/attempts":
                return 200, self._attempts.run(Write.parse(body))
            case "POST", "/fleetmem/digest":
                return 200, asdict(digest(self._bank, body))
            case "POST", "/fleetmem/effects/read":
                return 200, {"effects": effects.read(self._bank, body["keys"])}
            case "POST", "/fleetmem/effects/apply":
                return 200, {"faults": effects.apply(self._bank, body["attempt_id"], body["effects"])}
            case "POST", "/fleetmem/trials/embedder":
                return 200, try_embedder(self._bank, body)
            case "POST", "/fleetmem/trials/extraction":
                alive = filter(threading.Thread.is_alive, self._in_trials)
                self._in_trials = {*alive, threading.current_thread()}
                return 200, try_extraction(self._bank, body)
            case "GET", _:
                return read(self._bank, method, target)
            case "POST", _ if path in READ_POSTS:
                return read(self._bank, method, path, body)
        raise RequestError(405, "the runner takes writes only as attempts, from its node")

    def _answer_about(self, attempt_id: str, method: str, action: str | None) -> Reply:
        match method, action:
            case "GET", None:
                return 200, self._attempts.state(attempt_id)
            case "POST", "commit":
                self._attempts.commit(attempt_id)
            case "POST", "undo":
                self._attempts.undo(attempt_id)
            case _:
                raise RequestError(405, "an attempt can be read, committed or undone")
        return 200, {}


class _Handler(BaseHTTPRequestHandler):
    timeout = 30  # for a peer that sends or reads nothing, which would hold up a stop
    server: Any

    def _body(self) -> dict[str, Any]:
        try:
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or b"{}")
        except (ValueError, RecursionError):
            body = None
        if not isinstance(body, dict):
            raise RequestError(400, "invalid JSON body")
        return body

    def _respond(self) -> None:
        try:
            status, reply = self.server.answer(self.command, self.path, self._body())
        except RequestError as error:
            status, reply = error.status, {"error": str(error)}
        except Exception as error:  # noqa: BLE001
            log.exception("%s %s failed", self.command, self.path.partition("?")[0])
            status, reply = 500, {"error": describe(error)}
        encoded = json.dumps(reply).encode()
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json; charset=utf-8")
        self.send_header("Content-Length", str(len(encoded)))
        self.end_headers()
        self.wfile.write(encoded)

    do_GET = do_POST = do_PUT = do_DELETE = do_OPTIONS = _respond

    def log_message(self, *_: Any) -> None:
        """The node keeps the record of requests."""
