"""Spend limits: what a host and its agents have spent today, by the journal's own books."""

import time
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from fleetmem.node.journal.history import History
from fleetmem.protocol.events import Usage
from fleetmem.protocol.report import LimitReached
from fleetmem.protocol.spec import HostSpec


def day_of(now: float, timezone: str | None) -> tuple[float, float]:
    """When the day began, and when the next begins."""
    today = datetime.fromtimestamp(now, ZoneInfo(timezone) if timezone else UTC)
    start = today.replace(hour=0, minute=0, second=0, microsecond=0, fold=0)
    return start.timestamp(), (start + timedelta(days=1)).timestamp()


def limits_reached(spec: HostSpec, usage: Iterable[Usage], now: float) -> tuple[LimitReached, ...]:
    start, end = day_of(now, spec.timezone)
    today = [row for row in usage if start <= row.hour < end]
    reached = []
    for agent, limit in _limits(spec).items():
        spent = sum(row.cost or 0.0 for row in today if agent in (None, row.agent))
        if spent >= limit:
            reached.append(LimitReached(agent=agent, limit=limit, spent=spent, resumes_at=end))
    return tuple(reached)


def _limits(spec: HostSpec) -> dict[str | None, float]:
    limits = {None: spec.spend_limit} | {agent.name: agent.spend_limit for agent in spec.agents}
    return {agent: limit for agent, limit in limits.items() if limit is not None}


def limit_on(agent: str | None, reached: Iterable[LimitReached]) -> LimitReached | None:
    """The host's limit holds every agent."""
    return next((limit for limit in reached if limit.agent in (None, agent)), None)


def waiting_reason(limit: LimitReached) -> str:
    whose = limit.agent or "the host"
    return f"{whose} has reached its spend limit of {limit.limit:g}, so this waits for the next day"


class SpendLimits:
    def __init__(self, history: History, spec: Callable[[], HostSpec]) -> None:
        self._history = history
        self._spec = spec

    def reached(self) -> tuple[LimitReached, ...]:
        spec, now = self._spec(), time.time()
        if not _limits(spec):
            return ()
        return limits_reached(spec, self._history.usage(day_of(now, spec.timezone)[0]), now)

    def held_lanes(self) -> list[str]:
        """Those that an agent's own limit holds. Empty under the host's limit, which holds them all."""
        limited = {limit.agent for limit in self.reached()}
        return [] if None in limited else [a.user_id for a in self._spec().agents if a.name in limited]

    def holding(self, agent: str | None) -> LimitReached | None:
        return limit_on(agent, self.reached())
