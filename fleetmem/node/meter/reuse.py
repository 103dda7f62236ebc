"""Serves an attempt the good answers that an earlier attempt paid for.

An answer fits if its request is the same. A reconciler's or a digest's request lists the memories that the answer
acts on, so any change to those makes it another request. Only the clock, the order and the ids may differ.
"""

import hashlib
import json
import logging
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fleetmem.node.journal.answers import KeptAnswer, KeptAnswers, ModelRequest, Owner
from fleetmem.node.journal.database import JournalError
from fleetmem.node.meter.models import EMBED
from fleetmem.protocol.spec import SidecarSpec

_CLOCK = re.compile(r"^(Current date|当前日期)\W+\d{4}-\d\d-\d\d.*", re.MULTILINE)
_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
logger = logging.getLogger(__name__)


def _hash(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def question_of(stage: str, request: Mapping[str, Any], sidecar: SidecarSpec, body: object) -> ModelRequest:
    """`body` is that of the write on whose behalf it is asked."""
    if stage == EMBED:
        key = _hash(request, sidecar.embedder.base_url)
        return ModelRequest(stage, key, key)
    asker = (stage, request.get("model"), sidecar.version)
    if stage == "extract":  # a write has one, and it is about the write's own words, whatever the bank holds
        key = _hash(asker, body)
        return ModelRequest(stage, key, key)
    text = _CLOCK.sub("", "\n".join(str(message.get("content")) for message in request["messages"]))
    numbers = {found: str(number) for number, found in enumerate(dict.fromkeys(_ID.findall(text)))}
    return ModelRequest(
        stage,
        key=_hash(asker, sorted(line.rstrip(",") for line in text.splitlines())),
        shape=_hash(asker, _ID.sub(lambda found: f"<{numbers[found[0]]}>", text)),
        ids=tuple(numbers),
    )


def fitted(kept: KeptAnswer, question: ModelRequest) -> KeptAnswer:
    """A replay or a repeated digest makes the same memories again, under new ids."""
    if kept.question.key == question.key:
        return kept
    renamed = dict(zip(kept.question.ids, question.ids, strict=True))
    reply = _ID.sub(
        lambda found: renamed.get(found[0], found[0]), kept.reply.decode(errors="surrogateescape")
    )
    return replace(kept, reply=reply.encode(errors="surrogateescape"))


class Reuse:
    """For one attempt. If the journal fails, the attempt goes on and pays."""

    def __init__(self, answers: KeptAnswers, owner: Owner, sidecar: SidecarSpec, body: object = None) -> None:
        self._answers = answers
        self._sidecar = sidecar
        self._body = body
        self.owner = owner
        self.used: list[ModelRequest] = []  # all that the attempt got an answer to, as they are kept
        self.paid = False  # whether any of those answers is new
        self.saved_seconds = 0.0

    def find(self, stage: str, request: Mapping[str, Any]) -> bytes | None:
        question = question_of(stage, request, self._sidecar, self._body)
        try:
            kept = self._answers.find(self.owner, question)
        except JournalError as error:
            logger.error("cannot look for a kept %s answer: %s", question.stage, error)
            return None
        # Who asks twice in one attempt did not like the first answer.
        if kept is None or (question.stage != EMBED and kept.question in self.used):
            return None
        self.used.append(kept.question)
        self.saved_seconds += kept.seconds
        return fitted(kept, question).reply

    def keep(self, stage: str, request: Mapping[str, Any], reply: bytes, seconds: float) -> None:
        question = question_of(stage, request, self._sidecar, self._body)
        self.used.append(question)
        self.paid = True
        try:
            self._answers.keep(self.owner, KeptAnswer(question, reply, seconds))
        except JournalError as error:
            logger.error("cannot keep the %s answer: %s", question.stage, error)

    def discard(self, stage: str | None = None) -> None:
        """What the attempt was answered at one stage, or all that is kept for its owner."""
        keys = [None] if stage is None else [used.key for used in self.used if used.stage == stage]
        self.used = [used for used in self.used if stage not in (None, used.stage)]
        for key in keys:
            self._answers.discard(self.owner, key)
