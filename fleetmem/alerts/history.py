"""What the rules remember of a host from one observation to the next. It is bounded, and stored."""

from collections.abc import Iterable

from fleetmem.alerts import write_times
from fleetmem.alerts.write_times import Usual, WriteTimes
from fleetmem.inventory.alert_policy import Thresholds
from fleetmem.protocol.events import CapHit, Event, RunnerExited, Work, WriteFinished, WriteParked
from fleetmem.protocol.report import NodeReport, NodeState
from fleetmem.protocol.wire import Wire

_MOST_REMEMBERED = 100


class CapHits(Wire):
    """A run of cap hits with no quiet time between them."""

    count: int
    gravest: CapHit  # the latest that lost an answer, or else the latest
    happened_at: float
    learned_at: float  # a controller that was down still gives the alert its full time


class QueueTrend(Wire):
    at: float
    queued: int
    shrinking: bool


class ProbeRun(Wire):
    """The last daily probe."""

    at: float
    suite: str
    edition: str  # changes when the suite does
    failed: tuple[tuple[str, int], ...] = ()  # agent, and line of the suite
    unanswered: str | None = None  # why some or all of its questions could not be put


class WikiCheckRun(Wire):
    """The last daily check of one wiki."""

    at: float
    path: str
    stale_days: int
    pages: int = 0
    findings: dict[str, int] = {}  # how many of each kind
    unread: str | None = None  # why some or all of it could not be checked


class HostHistory(Wire):
    journal_id: str | None = None
    after: int = 0  # the last event taken in
    times: WriteTimes = WriteTimes()
    trail: tuple[
        tuple[Work, float], ...
    ] = ()  # 0.2.0 stored these write times, with no dates; nothing adds to them
    baseline_reset_at: float = 0.0
    cap_hits: CapHits | None = None
    parked_because: str | None = None
    exits: tuple[tuple[float, str], ...] = ()
    searches_degraded: tuple[float, int] | None = None  # when the node started, and its count since
    failed_recalls: tuple[float, ...] = ()
    last_refusal_at: float | None = None  # when the gate last turned a write away
    refused_since_last_look: bool = False
    left_alone: bool = False  # when last reached, it was stopped by `down` or had never been applied
    troubled: bool = False  # when last observed, no runner served or the gateway was out
    troubled_at: float | None = None  # when writes last had to wait, for that or until a spend limit lifted
    # Whose spend limits were reached when last observed; None is the host.
    limited: tuple[str | None, ...] = ()
    starting_since: float | None = None
    queue: QueueTrend | None = None
    probed: ProbeRun | None = None
    wikis: tuple[WikiCheckRun, ...] = ()


def with_events(
    history: HostHistory,
    journal_id: str,
    events: Iterable[Event],
    peers: Usual,
    limits: Thresholds,
    now: float,
) -> HostHistory:
    if journal_id != history.journal_id:
        history = history.model_copy(update={"journal_id": journal_id, "after": 0})
    for event in events:
        if event.seq > history.after:
            change = _change(history, event, peers, limits, now)
            history = history.model_copy(update={"after": event.seq, **change})
    return history


def with_report(
    history: HostHistory, report: NodeReport | None, limits: Thresholds, now: float
) -> HostHistory:
    if report is None:
        return history.model_copy(update={"troubled": True, "troubled_at": now})
    troubled = report.state is not NodeState.SERVING or report.meter.outage is not None
    times = history.times.under(report.spec.sidecar.models_key)
    hits, refusals = history.cap_hits, report.journal.refusals
    # Searches that failed around an outage belong to that outage's alert.
    failed = 0 if troubled or history.troubled else _newly_degraded(history, report)
    recalls = (*history.failed_recalls, *[now] * min(failed, _MOST_REMEMBERED))[-_MOST_REMEMBERED:]
    limited = tuple(limit.agent for limit in report.meter.limits_reached)
    limit_has_lifted = not set(history.limited) <= set(limited)
    cap_window, exit_window = limits.token_cap.quiet.total_seconds(), limits.sidecar.within.total_seconds()
    recall_window, trend_step = limits.recall.within.total_seconds(), limits.backlog.age.total_seconds() / 3
    return history.model_copy(
        update={
            "times": times,
            "cap_hits": hits if hits and abs(now - hits.learned_at) < cap_window else None,
            "exits": tuple(exit for exit in history.exits if report.at - exit[0] < exit_window),
            "searches_degraded": (report.started_at, report.searches.degraded),
            "failed_recalls": tuple(at for at in recalls if abs(now - at) < recall_window),
            "last_refusal_at": refusals.last_at if refusals else history.last_refusal_at,
            "refused_since_last_look": refusals is not None and refusals.last_at != history.last_refusal_at,
            "troubled": troubled,
            "troubled_at": now if troubled or limit_has_lifted else history.troubled_at,
            "limited": limited,
            "starting_since": min(history.starting_since or now, now) if is_starting(report) else None,
            "queue": _trend(history.queue, report.journal.queued, trend_step, now),
        }
    )


def is_starting(report: NodeReport) -> bool:
    """A node that has just been given its secrets has yet to notice."""
    supplied = report.state is NodeState.WAITING_FOR_SECRETS and not report.missing_secrets
    return supplied or report.state in (NodeState.STARTING, NodeState.RESTARTING)


def with_baseline_reset(history: HostHistory, at: float) -> HostHistory:
    if at <= history.baseline_reset_at:
        return history
    times = WriteTimes(models_key=history.times.models_key, accepted=True)
    return history.model_copy(update={"times": times, "baseline_reset_at": at})


def _change(
    history: HostHistory, event: Event, peers: Usual, limits: Thresholds, now: float
) -> dict[str, object]:
    match body := event.body:
        case WriteFinished():
            return {"times": write_times.record(history.times, body, peers, limits.fast_writes)}
        case CapHit():
            quiet = limits.token_cap.quiet.total_seconds()
            return {"cap_hits": _with_hit(history.cap_hits, body, event.at, quiet, now)}
        case WriteParked():
            return {"parked_because": body.reason}
        case RunnerExited():
            return {"exits": (*history.exits, (event.at, body.reason))[-_MOST_REMEMBERED:]}


def _with_hit(earlier: CapHits | None, hit: CapHit, at: float, quiet: float, now: float) -> CapHits:
    count = earlier.count + 1 if earlier else 1
    if earlier and hit.recovered and not earlier.gravest.recovered and at - earlier.happened_at < quiet:
        return earlier.model_copy(update={"count": count, "learned_at": now})
    return CapHits(count=count, gravest=hit, happened_at=at, learned_at=now)


def _newly_degraded(history: HostHistory, report: NodeReport) -> int:
    started_at, known = history.searches_degraded or (None, 0)
    if started_at == report.started_at:
        return report.searches.degraded - known
    return 0  # a count that was never seen before may be of any age


def _trend(trend: QueueTrend | None, queued: int, step: float, now: float) -> QueueTrend | None:
    if not queued:
        return None
    if trend is None or abs(now - trend.at) >= step:
        return QueueTrend(at=now, queued=queued, shrinking=trend is not None and queued < trend.queued)
    return trend
