"""When a host's digest is due, with cron's own meaning across clock changes."""

from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import lru_cache

from cronsim import CronSim

from fleetmem.inventory.model import Host, Inventory

# Started inside a repeated hour, cronsim would take that hour's slots for the second time.
_RUN_UP = 3 * 3600
# A record further ahead than this was made under a wrong clock.
_CLOCK_ERROR = 86400


@dataclass(frozen=True)
class Schedule:
    cron: str
    zone: tzinfo
    catch_up: float

    def slot_after(self, moment: float) -> float:
        return _slot_after(self.cron, self.zone, int(moment))

    def owed(self, served: float, now: float, leeway: float) -> float | None:
        """The slot that a digest should start for now, given when the host last had its turn.

        `leeway` is how late a controller that was running all along may notice a slot.
        """
        if served > now + _CLOCK_ERROR:
            served = 0.0
        if self.slot_after(served) > now:
            return None
        slot = self.slot_after(max(served, now - max(self.catch_up, leeway) - 1))
        return slot if slot <= now else None


def schedule_of(inventory: Inventory, host: Host) -> Schedule:
    timing = inventory.policies.digest.for_host(host.name, host.groups)
    return Schedule(timing.schedule, timing.zone, timing.catch_up.total_seconds())


def leeway_of(inventory: Inventory) -> float:
    return max(2 * inventory.policies.alerts.interval.total_seconds(), 60.0)


@lru_cache(maxsize=512)
def _slot_after(cron: str, zone: tzinfo, moment: int) -> float:
    changing = _offset(moment, zone) != _offset(moment - _RUN_UP, zone)
    start = datetime.fromtimestamp(moment - _RUN_UP if changing else moment, zone)
    slots = (slot.timestamp() for slot in CronSim(cron, start))
    return next((slot for slot in slots if slot > moment), float("inf"))


def _offset(moment: float, zone: tzinfo) -> object:
    return datetime.fromtimestamp(moment, zone).utcoffset()
