"""Plans and runs actions in the background. What was typed for one stays in this process's memory."""

import secrets
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from fleetmem.background import described, in_background
from fleetmem.errors import FleetmemError
from fleetmem.operations import history
from fleetmem.operations.events import Event, Listener, ProgressLine

_KEPT = 900.0  # seconds, once a job waits for its confirmation or has ended


class Statement(NamedTuple):
    text: str
    quote: str = ""  # a memory's or a write's words
    link: str = ""


class Result(NamedTuple):
    ok: bool
    statements: Sequence[Statement]


@dataclass(frozen=True, kw_only=True)
class Proposal:
    title: str  # also the words on its button
    effects: Sequence[Statement]
    run: Callable[[Listener], Result] | None  # None if there is nothing to do
    subject: str = ""  # for the history, so never a memory's text
    hosts: Sequence[str] = ()
    back: str = "/"
    is_final: bool = False  # it cannot be undone
    purges: bool = False  # other jobs may quote what it removes


class Stage(StrEnum):
    PLANNING = "planning"
    PROPOSED = "proposed"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


@dataclass(frozen=True)
class Progress:
    stage: Stage = Stage.PLANNING
    since: float = field(default_factory=time.time)
    proposal: Proposal | None = None
    lines: tuple[str, ...] = ()
    results: Sequence[Statement] = ()

    @property
    def is_busy(self) -> bool:
        return self.stage in (Stage.PLANNING, Stage.RUNNING)


class Job:
    def __init__(self, name: str) -> None:
        self.id, self.name, self.progress = secrets.token_hex(8), name, Progress()
        self._lock = threading.Lock()
        self._work: list[Future[None]] = []

    def start(self, work: Callable[[], None]) -> None:
        self._work = [in_background(f"console {self.name}", work)]

    def wait(self, seconds: float) -> None:
        wait(self._work, seconds)

    def listen(self, event: Event) -> None:
        if isinstance(event, ProgressLine):
            with self._lock:
                self.progress = replace(self.progress, lines=(*self.progress.lines, event.text))

    def offer(self, proposal: Proposal) -> None:
        self.progress = Progress(Stage.PROPOSED, proposal=proposal)

    def take_offer(self, then: Stage) -> Proposal | None:
        """Only once, however often a button is pressed."""
        with self._lock:
            offer = self.progress.proposal if self.progress.stage is Stage.PROPOSED else None
            if offer:
                self.progress = Progress(then, proposal=replace(offer, run=None, effects=()))
            return offer

    def end(self, result: Result) -> None:
        stage = Stage.DONE if result.ok else Stage.FAILED
        self.progress = replace(self.progress, stage=stage, since=time.time(), results=result.statements)


class Jobs:
    def __init__(
        self, state_folder: Path, log: Callable[[str], None], after_each: Callable[[], None]
    ) -> None:
        self._state_folder, self._log, self._after_each = state_folder, log, after_each
        self._jobs: dict[str, Job] = {}

    def find(self, job_id: str) -> Job | None:
        return self._jobs.get(job_id)

    def running(self) -> list[Job]:
        return [job for job in list(self._jobs.values()) if job.progress.stage is Stage.RUNNING]

    def propose(self, name: str, plan: Callable[[Listener], Proposal]) -> Job:
        job = Job(name)

        def work() -> None:
            try:
                job.offer(plan(job.listen))
            except Exception as error:  # noqa: BLE001 - it is the job's result
                job.end(self._failure(job, error))

        self._jobs[job.id] = job
        job.start(work)
        return job

    def run(self, job: Job, by: str) -> None:
        if proposal := job.take_offer(Stage.RUNNING):
            job.start(lambda: job.end(self._carry_out(job, proposal, by)))

    def cancel(self, job: Job) -> None:
        job.take_offer(Stage.CANCELLED)

    def forget_old(self) -> None:
        self._forget(lambda job: time.time() - job.progress.since > _KEPT)

    def _forget(self, is_due: Callable[[Job], bool]) -> None:
        for job in list(self._jobs.values()):
            if not job.progress.is_busy and is_due(job):
                self._jobs.pop(job.id, None)

    def _carry_out(self, job: Job, proposal: Proposal, by: str) -> Result:
        """What cannot be recorded is not begun."""
        if proposal.run is None:
            return Result(True, [Statement("There was nothing to do.")])
        action = history.Action(
            name=job.name, subject=proposal.subject, hosts=tuple(proposal.hosts), by=by, started=time.time()
        )
        try:
            history.record_action(self._state_folder, job.id, action)
            result = proposal.run(job.listen)
        except Exception as error:  # noqa: BLE001 - it is the job's result
            result = self._failure(job, error)
        try:
            ended = action.model_copy(update={"ended": time.time(), "ok": result.ok})
            history.record_action(self._state_folder, job.id, ended)
        except FleetmemError as error:
            result = Result(False, [*result.statements, Statement(f"Its end could not be recorded: {error}")])
        self._forget(lambda _: proposal.purges)
        self._after_each()
        return result

    def _failure(self, job: Job, error: Exception) -> Result:
        if not isinstance(
            error, FleetmemError
        ):  # its message is not logged, since it may quote what was typed
            self._log(f"the console's {job.name} failed with {type(error).__name__}")
        return Result(False, [Statement(described(error))])
