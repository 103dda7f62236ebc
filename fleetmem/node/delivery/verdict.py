"""Judges an attempt by the runner's result and the meter's trace, and a write by its failed attempts so far."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from fleetmem.node import backoff
from fleetmem.node.journal.entries import Deletions, Entry, MadeMemory, Memory
from fleetmem.node.meter.answers import Blame
from fleetmem.node.meter.trace import Trace
from fleetmem.protocol.events import Work
from fleetmem.protocol.spec import Mode
from fleetmem.protocol.wire import Wire
from fleetmem.protocol.writes import OVERRULES_NEWER, WriteKind, WriteState

_FAULTY_ANSWER = re.compile(r"the model's (\w+) answer")  # as the runner words it
MOST_ATTEMPTS = 3
MOST_STALLS = 20  # how often a write may break a gateway that answers other calls
MOST_CRASHES = 8  # how often the runner may die with no other write in it
_FEWEST_STALLS, _LONGEST_STALL = 2, 25.0  # so that the agent's next write waits less than a minute


class AttemptResult(Wire):
    """The runner's account of an attempt."""

    status: int
    reply: dict[str, Any]
    made: tuple[MadeMemory, ...] = ()
    changed: bool = False
    touched: tuple[str, ...] = ()  # the stores' ids of all that it may have changed
    keys: tuple[tuple[str, ...], ...] | None = None  # by which its effects are read; None if they cannot be
    target: Memory | None = None
    faults: tuple[str, ...] = ()
    outage: str | None = None  # of the vector store
    overrules_newer: bool = False
    baseless: bool = False
    placed: tuple[int, ...] = ()  # of an import's memories, by position: those that became rows
    put_off: tuple[int, ...] = ()  # and those left for a later attempt


class Decision(Enum):
    COMMIT = auto()
    WAIT = auto()  # an outage, which costs the write nothing
    STALL = auto()  # as WAIT, but the write may be the cause
    GIVE_UP = auto()  # a stall of which the write is the cause
    CRASH = auto()  # the runner died, and the write may be the cause
    RETRY = auto()  # the write's own failure, which costs it an attempt
    PARK = auto()  # another attempt would end the same way


@dataclass(frozen=True)
class Verdict:
    decision: Decision
    reason: str = ""


def judge(
    entry: Entry,
    result: AttemptResult,
    trace: Trace,
    deletions: Deletions,
    mode: Mode,
    *,
    gateway_works: bool,
) -> Verdict:
    if result.outage:
        return Verdict(Decision.WAIT, result.outage)
    if failure := trace.failure:
        if failure.blame is Blame.OUTAGE or not gateway_works:
            return Verdict(Decision.WAIT, failure.reason)
        return Verdict(Decision.STALL if failure.blame is Blame.UNCLEAR else Decision.RETRY, failure.reason)
    if result.faults:
        return Verdict(Decision.RETRY, "; ".join(result.faults))
    if result.status == 404 and entry.kind in (WriteKind.UPDATE, WriteKind.DELETE):
        if entry.kind is WriteKind.UPDATE and entry.replay:
            return Verdict(Decision.PARK, "the replay did not make the memory that it edits")
        return Verdict(Decision.COMMIT)
    if error := _reported_error(result):
        return Verdict(Decision.RETRY, error)
    if entry.kind is WriteKind.ADD and mode is not Mode.LITE and "extract" not in trace.stages:
        return Verdict(Decision.RETRY, "Hy-Memory reported success, but the meter saw no extraction")
    if result.overrules_newer:
        return Verdict(Decision.PARK, OVERRULES_NEWER)
    made = {memory.fingerprint for memory in result.made}
    if made & deletions.fingerprints:
        return Verdict(Decision.PARK, "it would bring back a memory that was deleted since")
    if deletions.made_before is not None and not made <= deletions.made_before:
        return Verdict(
            Decision.PARK, "one of its memories was deleted, and the replay words them differently"
        )
    return Verdict(Decision.COMMIT)


def _reported_error(result: AttemptResult) -> str | None:
    """Only codes are quoted: Hy-Memory's messages can hold a memory's text."""
    reply = result.reply
    if result.status == 200 and reply.get("success", True) and not reply.get("error_code"):
        return None
    tag = re.match(r"\[[A-Z0-9_]{1,40}\]", str(reply.get("error_message")))
    return f"Hy-Memory reported error {reply.get('error_code') or result.status} {tag[0] if tag else ''}".rstrip()


def faulty_stages(faults: Iterable[str]) -> set[str]:
    """The stages whose answers the runner could not use."""
    return {found[1] for fault in faults if (found := _FAULTY_ANSWER.match(fault))}


def final_state(entry: Entry, result: AttemptResult, mode: Mode) -> WriteState:
    keeps_raw_text = mode is Mode.LITE and entry.kind is WriteKind.ADD
    stored = result.changed or result.placed or keeps_raw_text or entry.kind is WriteKind.DELETE_ALL
    return WriteState.STORED if stored else WriteState.NOTHING_TO_STORE


def work_done(result: AttemptResult, trace: Trace) -> Work:
    if "extract" not in trace.stages:
        return Work.UNEXTRACTED
    if not result.made:
        return Work.NOTHING
    return Work.RECONCILED if "reconcile" in trace.stages else Work.EXTRACTED


@dataclass
class Setbacks:
    count: int = 0
    stalls: int = 0
    crashes: int = 0
    stalled_since: float | None = None
    most_answers: int = 0  # that one attempt has got
    paid: bool = False  # whether any attempt got a new answer
    suspect: bool = False  # the runner died during its last attempt
    alone: bool = False  # no other write was in flight during its last attempt
    due: float = 0.0

    def note_answers(self, answers: int, paid: bool) -> None:
        """A write that gets further each time, as under a rate limit, starts afresh."""
        self.paid |= paid
        if answers > self.most_answers:
            self.most_answers, self.stalled_since = answers, None
            self.count = self.stalls = self.crashes = 0

    def note(self, decision: Decision, now: float) -> None:
        self.count += 1
        self.suspect = decision is Decision.CRASH
        self.crashes += self.suspect and self.alone
        if decision is Decision.STALL:
            self.stalls += 1
            self.stalled_since = now if self.stalled_since is None else self.stalled_since
        else:
            self.stalled_since = None
        self.due = now + backoff.delay(self.stalls if decision is Decision.STALL else self.count)

    def stalled_long(self, now: float) -> bool:
        """Whether one more stall is the last, if the write's own text is shown to be its cause."""
        since = self.stalled_since
        return since is not None and self.stalls >= _FEWEST_STALLS and now - since >= _LONGEST_STALL

    def exhausted(self, decision: Decision, attempts: int) -> bool:
        """`attempts` counts those spent before this one."""
        return (
            decision in (Decision.PARK, Decision.GIVE_UP)
            or (decision is Decision.RETRY and attempts + 1 >= MOST_ATTEMPTS)
            or self.crashes >= MOST_CRASHES
            or self.stalls >= MOST_STALLS
        )
