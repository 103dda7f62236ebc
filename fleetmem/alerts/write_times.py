"""How long a host's writes usually take, and whether the latest are too fast to be honest."""

import math
from collections.abc import Iterable, Mapping
from statistics import median, median_low

from fleetmem.inventory.alert_policy import FastWrites
from fleetmem.protocol.events import Work, WriteFinished
from fleetmem.protocol.wire import Wire

# Writes with nothing to extract, and imports, are quick whichever model answers.
COMPARABLE = (Work.RECONCILED, Work.EXTRACTED)
_KEPT = 200
_ENOUGH_OF_A_KIND = 3

Usual = Mapping[Work, float]


class WriteTimes(Wire):
    models_key: str = ""
    baseline: dict[Work, tuple[float, ...]] = {}
    recent: tuple[tuple[Work, float], ...] = ()
    too_fast: bool = False
    accepted: bool = False  # the operator has vouched for this host's speed, so its peers have no say

    def under(self, models_key: str) -> "WriteTimes":
        """Other models take other times, so they start a new baseline."""
        if models_key == self.models_key:
            return self
        return WriteTimes(models_key=models_key, accepted=self.accepted and not self.models_key)


def own_usual(times: WriteTimes, rule: FastWrites) -> Usual:
    """The usual seconds for each kind of write; empty until enough are known."""
    if sum(map(len, times.baseline.values())) < rule.baseline:
        return {}
    enough = min(_ENOUGH_OF_A_KIND, math.ceil(rule.baseline / 2))
    usual = {work: median(known) for work, known in times.baseline.items() if len(known) >= enough}
    # A rare kind is bounded from below by the other: reconciling is a second model call after extracting.
    if Work.EXTRACTED in usual:
        usual.setdefault(Work.RECONCILED, usual[Work.EXTRACTED])
    usual.setdefault(Work.EXTRACTED, usual[Work.RECONCILED] / 2)
    return usual


def peers_usual(peers: Iterable[Usual]) -> Usual:
    known = [usual for usual in peers if usual]
    return {work: median_low(usual[work] for usual in known) for work in COMPARABLE} if known else {}


def expected_times(times: WriteTimes, peers: Usual, rule: FastWrites) -> Usual:
    """The slower of the two, since a host that was wrong from its first write has a baseline that is wrong too."""
    own = own_usual(times, rule)
    if times.accepted:
        return own
    return {work: max(own[work], peers[work]) for work in COMPARABLE} if own and peers else own or peers


def record(times: WriteTimes, write: WriteFinished, peers: Usual, rule: FastWrites) -> WriteTimes:
    times = times.under(write.models_key)
    if write.work not in COMPARABLE:
        return times
    usual = expected_times(times, peers, rule)
    recent = (*times.recent, (write.work, write.seconds))[-rule.recent :]
    times = judged(times.model_copy(update={"recent": recent}), usual, rule)
    if times.too_fast or (usual and write.seconds < rule.ratio * usual[write.work]):
        return times
    known = (*times.baseline.get(write.work, ()), round(write.seconds, 3))[-max(_KEPT, rule.baseline) :]
    return times.model_copy(update={"baseline": {**times.baseline, write.work: known}})


def judged(times: WriteTimes, usual: Usual, rule: FastWrites) -> WriteTimes:
    recent = times.recent[-rule.recent :]
    if not usual or len(recent) < rule.recent:
        return times
    shares = [seconds / usual[work] if usual[work] else 1.0 for work, seconds in recent]
    # The median lets a straggler among fast writes pass; the maximum waits until none is of the usual kind.
    too_fast = median(shares) < rule.ratio and (times.too_fast or max(shares) < (1 + rule.ratio) / 2)
    return times if too_fast == times.too_fast else times.model_copy(update={"too_fast": too_fast})
