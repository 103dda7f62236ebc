"""An OpenAI-compatible model gateway that needs no network and no key, and fails on request."""

import json
import ssl
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass
from email.message import Message
from typing import Any, Self, TypeVar

from fleetmem.demo import model, replies
from fleetmem.demo.faults import Fault, Hangs
from fleetmem.demo.listener import Listener
from fleetmem.demo.model import CallStage
from fleetmem.demo.replies import Call, Draft, Refusal
from fleetmem.demo.sentences import topic_facts

__all__ = ["Call", "CallStage", "ScriptedGateway", "topic_facts"]

SomeFault = TypeVar("SomeFault", bound=Fault)

_WIDTH = 256  # of vectors, when the caller asks for none


@dataclass
class _Injection:
    fault: Fault
    stages: frozenset[CallStage]
    times: int | None
    when: str

    def strikes(self, call: Call) -> bool:
        return self.times != 0 and call.stage in self.stages and self.when in call.prompt


class ScriptedGateway:
    """Serves the scripted model on a free loopback port.

    These may be changed while it runs: `keys` (those accepted; None accepts any) and `latency` (seconds by stage).
    """

    def __init__(
        self, *, keys: Iterable[str] | None = None, port: int = 0, tls: ssl.SSLContext | None = None
    ) -> None:
        self._tls = tls
        self.keys = None if keys is None else set(keys)
        self.port = port
        self.latency: dict[str, float] = {}
        self._lock = threading.Lock()
        self._calls: list[Call] = []
        self._injections: list[_Injection] = []
        self._listener: Listener | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self.heal()

    @property
    def url(self) -> str:
        return f"{'https' if self._tls else 'http'}://127.0.0.1:{self.port}/v1"

    def start(self) -> None:
        """Listen, on the same port as before if it has been stopped."""
        self._listener = self._listener or Listener(self.port, self._respond, self._tls)
        self.port = self._listener.server_address[1]

    def stop(self) -> None:
        """Refuse new connections and cut the open ones, as a gateway that has died."""
        if self._listener:
            self._listener.close()
        self._listener = None

    @property
    def calls(self) -> list[Call]:
        """Every call so far, in order of arrival, those still unanswered included."""
        with self._lock:
            return list(self._calls)

    def calls_to(self, stage: str) -> list[Call]:
        wanted = CallStage(stage)
        return [call for call in self.calls if call.stage is wanted]

    def forget_calls(self) -> None:
        with self._lock:
            self._calls.clear()

    def inject(
        self, fault: SomeFault, stage: str | None = None, times: int | None = None, when: str | None = None
    ) -> SomeFault:
        """Spoil the calls of `stage` whose prompt holds `when`, the next `times` of them. None means all.

        A later write's prompt may quote an earlier write, as history or as a known fact.
        """
        if stage is not None and CallStage(stage) not in fault.stages:
            raise ValueError(f"{fault} cannot happen at the stage {stage}")
        stages = fault.stages if stage is None else frozenset({CallStage(stage)})
        with self._lock:
            self._injections.append(_Injection(fault, stages, times, when or ""))
        return fault

    def heal(self) -> None:
        """Remove every fault, and let the calls that hang go on."""
        with self._lock:
            healed, self._injections = self._injections, []
        for injection in healed:
            if isinstance(injection.fault, Hangs):
                injection.fault.release()

    def _respond(self, path: str, headers: Message, body: bytes) -> dict[str, Any] | Refusal:
        route = path.partition("?")[0]
        if route not in ("/v1/chat/completions", "/v1/embeddings"):
            return Refusal(404, f"There is no route {route}.")
        try:
            call = _read_call(route, headers, json.loads(body))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            return Refusal(400, f"The request is malformed: {error!r}")
        with self._lock:
            self._calls.append(call)
        reply = self._answer(call)
        call.reply = reply.to_wire() if isinstance(reply, Refusal) else _without_vectors(reply)
        call.status = reply.status if isinstance(reply, Refusal) else 200
        return reply

    def _answer(self, call: Call) -> dict[str, Any] | Refusal:
        if self.keys is not None and call.key not in self.keys:
            return Refusal(401, "Incorrect API key provided.", "invalid_api_key")
        embedding = call.stage is CallStage.EMBED
        content = "" if embedding else model.answer(call.prompt)
        draft = Draft(call.model, content, call.body.get("dimensions") or _WIDTH, call.cap)
        for fault in self._faults_for(call):
            draft = fault.spoil(call, draft)
        time.sleep(self.latency.get(call.stage, 0))
        return draft.refusal or (replies.embeddings if embedding else replies.completion)(call, draft)

    def _faults_for(self, call: Call) -> list[Fault]:
        with self._lock:
            striking = [injection for injection in self._injections if injection.strikes(call)]
            for injection in striking:
                if injection.times is not None:
                    injection.times -= 1
        return [injection.fault for injection in striking]


def _read_call(route: str, headers: Message, body: dict[str, Any]) -> Call:
    if route.endswith("/embeddings"):
        texts = [body["input"]] if isinstance(body["input"], str) else [str(text) for text in body["input"]]
        stage = CallStage.EMBED
    else:
        texts = [_text_of(message.get("content")) for message in body["messages"]]
        stage = model.stage_of("\n".join(texts))
    key = headers.get("Authorization", "").removeprefix("Bearer ") or None
    return Call(stage, body["model"], key, headers, body, texts)


def _text_of(content: str | list[dict[str, Any]] | None) -> str:
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content or [])


def _without_vectors(reply: dict[str, Any]) -> dict[str, Any]:
    """The record is kept for the gateway's whole life, and vectors would fill the memory."""
    return {key: value for key, value in reply.items() if key != "data"}
