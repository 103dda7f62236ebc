"""A call to the scripted gateway, the draft of its answer, and that draft in OpenAI's wire format."""

import base64
import struct
from dataclasses import dataclass, field
from email.message import Message
from typing import Any

from fleetmem.demo.embedding import embed
from fleetmem.demo.model import CallStage, count_tokens, first_tokens


@dataclass
class Call:
    """One request. `status` is None until it is answered, and 0 if the connection was dropped."""

    stage: CallStage
    model: str
    key: str | None = field(repr=False)
    headers: Message = field(repr=False)
    body: dict[str, Any] = field(repr=False)
    texts: list[str] = field(repr=False)
    status: int | None = None
    reply: dict[str, Any] | None = field(default=None, repr=False)

    @property
    def prompt(self) -> str:
        """All the messages of a chat call, or all the inputs of an embedding call."""
        return "\n".join(self.texts)

    @property
    def cap(self) -> int | None:
        """The most output tokens that the caller allows."""
        cap: int | None = self.body.get("max_completion_tokens") or self.body.get("max_tokens")
        return cap


@dataclass(frozen=True)
class Refusal:
    """An HTTP error. Status 0 closes the connection without a word."""

    status: int
    message: str
    code: str | None = None
    param: str | None = None
    retry_after: float | None = None
    kind: str | None = None  # the error's `type`

    def to_wire(self) -> dict[str, Any]:
        kind = self.kind or ("server_error" if self.status >= 500 else "invalid_request_error")
        return {"error": {"message": self.message, "type": kind, "param": self.param, "code": self.code}}


@dataclass(frozen=True)
class Draft:
    """What the gateway is about to answer. Faults edit it."""

    model: str
    content: str
    width: int
    cap: int | None
    thinking: int = 0
    only_reasoning: bool = False
    refusal: Refusal | None = None
    weights: str = ""  # each value gives other vectors


def completion(call: Call, draft: Draft) -> dict[str, Any]:
    """Thinking is paid for first, and the content gets what is left of the cap."""
    wanted = draft.thinking + count_tokens(draft.content)
    spent = wanted if draft.cap is None else min(wanted, draft.cap)
    thought, read = min(draft.thinking, spent), count_tokens(call.prompt)
    message = {"role": "assistant", "content": first_tokens(draft.content, spent - thought)}
    finish_reason = "length" if spent < wanted else "stop"
    if draft.only_reasoning:
        message = {"role": "assistant", "content": "", "reasoning_content": draft.content}
        finish_reason, read, spent, thought = "stop", 0, 0, 0
    return {
        "id": "chatcmpl-scripted",
        "object": "chat.completion",
        "created": 0,
        "model": draft.model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {
            "prompt_tokens": read,
            "completion_tokens": spent,
            "total_tokens": read + spent,
            "completion_tokens_details": {"reasoning_tokens": thought},
        },
    }


def embeddings(call: Call, draft: Draft) -> dict[str, Any]:
    def encoded(text: str) -> str | list[float]:
        vector = embed(text, draft.width, call.model + draft.weights)
        if call.body.get("encoding_format") != "base64":
            return vector
        return base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()

    vectors = map(encoded, call.texts)
    data = [{"object": "embedding", "index": n, "embedding": vector} for n, vector in enumerate(vectors)]
    read = sum(map(count_tokens, call.texts))
    usage = {"prompt_tokens": read, "total_tokens": read}
    return {"object": "list", "model": draft.model, "data": data, "usage": usage}
