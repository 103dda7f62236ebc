"""The write, search or digest on whose behalf code is running, wherever Hy-Memory takes that code."""

import asyncio
import contextvars
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from .stores.undo_log import UndoLog


class Stage(StrEnum):
    EXTRACT = "extract"
    RECONCILE = "reconcile"
    DIGEST = "digest"
    SWEEP = "sweep"
    OTHER = "other"


class FaultSource(StrEnum):
    MODEL = "model"
    VECTORS = "vectors"
    OUTAGE = "outage"  # of the vector store
    GRAPH = "graph"
    SDK = "sdk"


@dataclass(frozen=True)
class Fault:
    source: FaultSource
    stage: Stage
    sentence: str  # never holds memory text


@dataclass
class Activity:
    attempt_id: str | None = None
    read_only: bool = False
    log: UndoLog | None = None
    stated_at: int | None = None  # when the write was made, in epoch seconds
    faults: list[Fault] = field(default_factory=list)
    before: dict[str, dict[str, Any] | None] = field(default_factory=dict)  # touched rows; None if new
    aimed_at: set[str] = field(default_factory=set)  # the memories that the reconciler would replace
    portion: Sequence[str] | None = None  # the rows that a digest is shown now; None for all
    offered: dict[str, Any] | None = None  # what it found among them at first
    digest_ops: int = 0
    _background: int = 0
    _settled: threading.Condition = field(default_factory=threading.Condition)

    def sentences(self) -> list[str]:
        """Hy-Memory's own complaints mostly echo another fault, so they count only when there is none."""
        causes = [fault for fault in self.faults if fault.source is not FaultSource.SDK]
        return list(dict.fromkeys(fault.sentence for fault in causes or self.faults))

    @property
    def outage(self) -> str | None:
        return next((fault.sentence for fault in self.faults if fault.source is FaultSource.OUTAGE), None)

    def show(self, portion: Sequence[str] | None) -> None:
        self.portion, self.offered = portion, None

    def adopt(self, future: "asyncio.Future[Any]") -> None:
        self._count(1)
        future.add_done_callback(lambda _: self._count(-1))

    def settle(self) -> None:
        with self._settled:
            self._settled.wait_for(lambda: not self._background)

    def _count(self, change: int) -> None:
        with self._settled:
            self._background += change
            self._settled.notify_all()


current: contextvars.ContextVar[Activity | None] = contextvars.ContextVar("activity", default=None)
stage: contextvars.ContextVar[Stage] = contextvars.ContextVar("stage", default=Stage.OTHER)


@contextmanager
def setting(variable: contextvars.ContextVar[Any], value: object) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def note_fault(source: FaultSource, sentence: str) -> None:
    if activity := current.get():
        activity.faults.append(Fault(source, stage.get(), sentence))


def follow_background_work() -> None:
    """Carry the activity into thread pools, and let it wait for the tasks that it starts."""
    loop_class: Any = asyncio.BaseEventLoop
    create_task, run_in_executor = loop_class.create_task, loop_class.run_in_executor

    @functools.wraps(create_task)
    def create_adopted_task(*args: Any, **kwargs: Any) -> Any:
        task = create_task(*args, **kwargs)
        if activity := current.get():
            activity.adopt(task)
        return task

    @functools.wraps(run_in_executor)
    def run_in_context(loop: Any, executor: Any, function: Callable[..., Any], *args: Any) -> Any:
        return run_in_executor(loop, executor, contextvars.copy_context().run, function, *args)

    loop_class.create_task = create_adopted_task
    loop_class.run_in_executor = run_in_context
