"""One agent's migration: compare the rows with its bank, journal the new ones, and see what became of each."""

import time
from collections.abc import Sequence
from itertools import islice

from fleetmem.controller.transport.base import Progress
from fleetmem.errors import FleetmemError
from fleetmem.migrate.agent_bank import AgentBank
from fleetmem.migrate.report import Estimate, estimate
from fleetmem.migrate.spool import Spool
from fleetmem.protocol.events import Work, WriteFinished
from fleetmem.protocol.imports import FACT, GetImports, Import
from fleetmem.protocol.report import NodeState
from fleetmem.protocol.requests import GetEvents, GetReport, GetUsage

_POLL = 0.5
_WAITING_PER_POLL = 10_000  # the node counts every one, so it is asked less often about more
_SHOWN_EVERY = 5.0
_OUTAGE_TIMEOUT = 60.0
_RECENT = 30 * 86400
_MOST_FOR_PROBES = 2000


class Migration:
    def __init__(self, bank: AgentBank) -> None:
        self.bank = bank
        self.spool = Spool()
        self.compared = False
        self.held_before = 0

    def compare(self, *, again: bool) -> None:
        # The journal first: a memory that is delivered between the two readings must show in one of them.
        self._ask_fates()
        self.held_before = self.spool.see_bank(self.bank.rows())
        self.spool.drop_known(again=again)
        self.compared = True

    def estimate(self) -> Estimate:
        usage = self.bank.link.call(GetUsage(since=time.time() - _RECENT)).rows if self.compared else ()
        seconds = self._write_seconds() if self.compared else []
        return estimate(self.spool.kept_by_form(), self.bank.sidecar, usage, seconds)

    def send(self) -> None:
        for page in self.spool.to_send():
            self.bank.link.call(Import(agent=self.bank.name, memories=tuple(page)))

    def waiting(self) -> int:
        return self.bank.link.call(GetImports(agent=self.bank.name)).waiting

    def settle(self) -> None:
        self._ask_fates()
        self.spool.see_bank(self.bank.rows())
        self.spool.settle()

    def current_facts(self) -> list[str]:
        """Those that came from this source, in the bank's own words."""
        rows = (row for row in self.bank.rows() if row.current and row.layer == FACT and row.import_keys)
        facts = (row.content for row in rows if self.spool.has_any_key(row.import_keys))
        return list(islice(facts, _MOST_FOR_PROBES))

    def _ask_fates(self) -> None:
        for keys in self.spool.key_pages():
            found = self.bank.link.call(GetImports(agent=self.bank.name, keys=tuple(keys)))
            self.spool.see_fates(keys, found.fates)

    def _write_seconds(self) -> list[float]:
        seconds: list[float] = []
        request, models_key = GetEvents(), self.bank.sidecar.models_key
        while True:
            found = self.bank.link.call(request)
            writes = (event.body for event in found.events if isinstance(event.body, WriteFinished))
            alike = (w.seconds for w in writes if w.work is Work.RECONCILED and w.models_key == models_key)
            seconds = [*seconds, *alike][-100:]
            if not found.more:
                return seconds
            request = GetEvents(journal_id=found.journal_id, after=found.events[-1].seq)


def follow(migrations: Sequence[Migration], progress: Progress) -> None:
    """Returns when nothing waits, or nothing can be delivered. The nodes carry on by themselves either way."""
    shown_at, going = time.monotonic(), list(migrations)
    kept = {migration: migration.spool.kept for migration in migrations}
    while left := {migration: count for migration in going if (count := migration.waiting())}:
        going = list(left)
        if time.monotonic() - shown_at > _SHOWN_EVERY:
            shown_at = time.monotonic()
            for migration, count in left.items():
                progress(f"{migration.bank.name}: {count} of {kept[migration]} memories to go")
                try:
                    _require_delivery(migration.bank)
                except FleetmemError as error:
                    progress(f"{migration.bank.name}: {error}")
                    going.remove(migration)
        time.sleep(_POLL * max(1, max(left.values()) / _WAITING_PER_POLL))


def _require_delivery(bank: AgentBank) -> None:
    report = bank.link.call(GetReport())
    outage = report.meter.outage
    if report.obstacle and report.state in (NodeState.BLOCKED, NodeState.WAITING_FOR_SECRETS):
        raise FleetmemError(
            f"the rest is in the journal, and is stored once this is over: {report.obstacle.message}"
        )
    if any(reached.agent in (None, bank.name) for reached in report.meter.limits_reached):
        raise FleetmemError(
            "the rest is in the journal, and waits for the next day: `spend_limit` is reached"
        )
    if outage and report.at - outage.since > _OUTAGE_TIMEOUT:
        raise FleetmemError(f"the rest is in the journal, and is stored once this is over: {outage.reason}")
