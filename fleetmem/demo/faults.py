"""The ways in which model gateways fail. Each edits the draft of an answer, so they can be combined."""

import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar

from fleetmem.demo.model import CallStage
from fleetmem.demo.replies import Call, Draft


class Fault(ABC):
    stages: ClassVar[frozenset[CallStage]] = frozenset(CallStage)

    @abstractmethod
    def spoil(self, call: Call, draft: Draft) -> Draft: ...


class ChatFault(Fault):
    stages = frozenset(CallStage) - {CallStage.EMBED}


@dataclass(frozen=True)
class Thinks(ChatFault):
    """Reasons before it answers: a lower cap leaves the content empty, or cuts it short."""

    tokens: int

    def spoil(self, call: Call, draft: Draft) -> Draft:
        return replace(draft, thinking=self.tokens)


@dataclass(frozen=True)
class Says(ChatFault):
    """Gives this content, whatever was asked."""

    content: str

    def spoil(self, call: Call, draft: Draft) -> Draft:
        return replace(draft, content=self.content)


@dataclass(frozen=True)
class NotJson(Says):
    content: str = "Certainly! I have made a note of all that."


@dataclass(frozen=True)
class Hangs(Fault):
    """Holds calls until `release()`, then answers them. `arrived` is set by the first."""

    arrived: threading.Event = field(default_factory=threading.Event)
    _released: threading.Event = field(default_factory=threading.Event)

    def spoil(self, call: Call, draft: Draft) -> Draft:
        self.arrived.set()
        self._released.wait()
        return draft

    def release(self) -> None:
        self._released.set()
