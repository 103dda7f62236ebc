"""The fleet's view in Prometheus's text format. What could not be seen has no sample, so it is never read as zero."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from fleetmem.checks.verdict import Status
from fleetmem.daemon.observe.host_state import HostState, memories_by_agent
from fleetmem.daemon.view import WRITE_BOUNDS, FleetView, HostView
from fleetmem.protocol.events import Work
from fleetmem.protocol.report import NodeReport

FAMILIES = {
    "last_pass_timestamp_seconds": ("gauge", "When the controller last judged the fleet."),
    "watch_interval_seconds": ("gauge", "How often it does so."),
    "undelivered_messages": ("gauge", "Messages that a notifier has failed to take."),
    "alerts_firing": ("gauge", "The built-in alerts that fire."),
    "host_state": ("gauge", "1 for the state that the host is in."),
    "host_paused": ("gauge", "1 while the host is paused."),
    "pending_edits": ("gauge", "Edits of the inventory that wait for apply."),
    "checks": ("gauge", "How many checks of this name have this status."),
    "write_duration_seconds": (
        "histogram",
        "The time of a write's successful attempt, by the work it needed.",
    ),
    "write_usual_seconds": ("gauge", "The time that writes are compared with."),
    "writes_too_fast": ("gauge", "1 while the latest writes are far quicker than usual."),
    "writes": ("counter", "Writes that were finished or parked."),
    "queued_writes": ("gauge", "Writes that wait in the journal, or are being delivered."),
    "parked_writes": ("gauge", "Writes that wait for the operator."),
    "oldest_queued_write_age_seconds": ("gauge", "How long the oldest queued write has waited."),
    "recall_duration_seconds": ("histogram", "The time of a search at the gate."),
    "recall_degraded": ("counter", "Searches that the gate had to answer by words."),
    "runner_exits": ("counter", "Times that the runner ended without being asked to."),
    "gateway_up": ("gauge", "0 while the meter finds the model gateway out of service."),
    "spend_limit_reached": ("gauge", "How many of the spend limits of the host and its agents are reached."),
    "tokens": ("counter", "Tokens that the meter counted. Reasoning is part of output."),
    "cap_hits": ("counter", "Answers that ran out of output tokens."),
    "cost": ("counter", "Money spent, at sidecar.llm.price."),
    "memories": ("gauge", "Active memories of an agent."),
    "memory_file_used_ratio": ("gauge", "How full an agent's MEMORY.md or USER.md is."),
    "last_good_digest_timestamp_seconds": (
        "gauge",
        "When the last good digest ended; before any, the first apply.",
    ),
    "last_snapshot_timestamp_seconds": (
        "gauge",
        "When the last snapshot was taken; before any, the first apply.",
    ),
    "last_deep_look_timestamp_seconds": (
        "gauge",
        "When the last deep look was made; before any, the first apply.",
    ),
    "replica_lag_seconds": ("gauge", "The age of the oldest write that the replica lacks."),
    "disk_free_bytes": ("gauge", "Free space for the journal and the bank."),
}


class _Samples(Collector):
    def __init__(self) -> None:
        self._families = {
            name: Metric(f"fleetmem_{name}", text, kind) for name, (kind, text) in FAMILIES.items()
        }

    def add(self, family: str, value: float, suffix: str = "", /, **labels: str) -> None:
        metric = self._families[family]
        metric.add_sample(metric.name + ("_total" if metric.type == "counter" else suffix), labels, value)

    def add_histogram(self, family: str, within: dict[float, int], seconds: float, /, **labels: str) -> None:
        for bound, count in sorted(within.items()):
            self.add(family, count, "_bucket", **labels, le=floatToGoString(bound))  # type: ignore[no-untyped-call]
        self.add(family, within[float("inf")], "_count", **labels)
        self.add(family, seconds, "_sum", **labels)

    def collect(self) -> Iterator[Metric]:
        return (metric for metric in self._families.values() if metric.samples)


def render_metrics(fleet_view: FleetView) -> bytes:
    samples = _Samples()
    samples.add("last_pass_timestamp_seconds", fleet_view.at or 0)
    samples.add("watch_interval_seconds", fleet_view.interval)
    samples.add("undelivered_messages", fleet_view.undelivered)
    firing = Counter((a.finding.name, a.finding.host or "", a.finding.severity) for a in fleet_view.alerts)
    for (name, host, severity), count in firing.items():
        samples.add("alerts_firing", count, name=name.value, host=host, severity=severity.value)
    for view in fleet_view.hosts:
        _add_host(samples, view)
        if view.has_node:
            _add_work(samples, view)
        if report := view.report:
            _add_report(samples, view.name, report)
            if view.limits.deep_look is not None:
                last = report.last_deep_look_at or report.installed_at
                samples.add("last_deep_look_timestamp_seconds", last, host=view.name)
    registry = CollectorRegistry()
    registry.register(samples)
    return generate_latest(registry)


def _add_host(samples: _Samples, view: HostView) -> None:
    host = view.name
    for state in HostState:
        samples.add("host_state", state is view.state, host=host, state=state.value)
    samples.add("host_paused", view.is_paused, host=host)
    samples.add("pending_edits", len(view.pending), host=host)
    for budget in view.observed.profiles.budgets:
        if budget.used is not None and budget.limit:
            ratio = budget.used / budget.limit
            samples.add("memory_file_used_ratio", ratio, host=host, agent=budget.agent, file=budget.file)
    statuses = Counter((check.check, check.status) for check in view.observed.checks)
    for name in dict.fromkeys(check.check for check in view.observed.checks):
        for status in Status:
            samples.add("checks", statuses[name, status], host=host, check=name, status=status.value)


def _add_work(samples: _Samples, view: HostView) -> None:
    host, event_counts = view.name, view.observed.event_counts
    for work in Work:
        within = {bound: event_counts.writes_within[work, bound] for bound in WRITE_BOUNDS}
        seconds = event_counts.write_seconds.get(work, 0.0)
        samples.add_histogram("write_duration_seconds", within, seconds, host=host, work=work.value)
        samples.add("writes", within[float("inf")], host=host, outcome=work.value)
    samples.add("writes", event_counts.parked, host=host, outcome="parked")
    for work, seconds in view.usual.items():
        samples.add("write_usual_seconds", seconds, host=host, work=work.value)
    samples.add("writes_too_fast", view.history.times.too_fast, host=host)
    samples.add("runner_exits", event_counts.exits, host=host)
    for recovered in (True, False):
        samples.add("cap_hits", event_counts.cap_hits[recovered], host=host, recovered=str(recovered).lower())
    for (agent, stage), spent in (view.observed.spending.watched if view.observed.spending else {}).items():
        labels = {"host": host, "agent": agent or "", "stage": stage}
        counts = {
            "input": spent.input_tokens,
            "output": spent.output_tokens,
            "reasoning": spent.reasoning_tokens,
        }
        for kind, count in counts.items():
            samples.add("tokens", count, **labels, kind=kind)
        if spent.cost is not None:
            samples.add("cost", spent.cost, **labels)


def _add_report(samples: _Samples, host: str, report: NodeReport) -> None:
    journal, searches = report.journal, report.searches
    samples.add("queued_writes", journal.queued, host=host)
    samples.add("parked_writes", journal.parked, host=host)
    if report.replica:
        samples.add("replica_lag_seconds", report.replica.lag, host=host)
    samples.add(
        "oldest_queued_write_age_seconds", report.at - (journal.oldest_queued_at or report.at), host=host
    )
    within = {**searches.within, float("inf"): searches.total}
    samples.add_histogram("recall_duration_seconds", within, searches.seconds, host=host)
    samples.add("recall_degraded", searches.degraded, host=host)
    samples.add("gateway_up", report.meter.outage is None, host=host)
    samples.add(
        "last_good_digest_timestamp_seconds", report.last_good_digest_at or report.installed_at, host=host
    )
    samples.add("last_snapshot_timestamp_seconds", report.last_snapshot_at or report.installed_at, host=host)
    samples.add("spend_limit_reached", len(report.meter.limits_reached), host=host)
    samples.add("disk_free_bytes", report.disk.free, host=host)
    for agent, count in (memories_by_agent(report) or {}).items():
        samples.add("memories", count, host=host, agent=agent)
