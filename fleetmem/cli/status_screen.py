"""`status` as text that fits 80 columns and needs no colour, and as JSON."""

import textwrap
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from fleetmem.cli.alert_list import alert_json, staleness
from fleetmem.cli.output import iso_time, plain, print_table, say
from fleetmem.daemon.observe.host_state import HostState
from fleetmem.daemon.status import FleetStatus, HostStatus, memories_by_agent
from fleetmem.wording import ago, counted, span

_WIDTH = 79
_NEXT_STEPS = {
    HostState.DOWN: "no node runs. See `fleetmem logs {host}`; `fleetmem apply` starts it.",
    HostState.NOT_APPLIED: "never applied. `fleetmem apply` sets it up.",
}


def glance_json(glance: FleetStatus) -> dict[str, Any]:
    last_pass = iso_time(glance.last_pass.at if glance.last_pass else None)
    return {
        "hosts": [_host_json(host) for host in glance.hosts],
        "alerts": [alert_json(alert) for alert in glance.alerts],
        "controller": {"running": glance.controller_running, "last_pass": last_pass, "outbox": glance.outbox},
    }


def print_glance(glance: FleetStatus) -> None:
    print_table(("HOST", "STATE", "QUEUED", "PARKED", "MEMORIES", "LAST DIGEST"), map(_row, glance.hosts))
    if files := [row for host in glance.hosts for row in _memory_file_rows(host)]:
        say("")
        print_table(("AGENT", "MEMORY.md", "USER.md"), files)
    notes = [f"{host.seen.host}: {note}" for host in glance.hosts for note in _notes(host, glance.at)]
    alerts = [
        f"{a.finding.severity}{' (muted)' if a.muted_by else ''}: {a.finding.name} on {a.finding.place}: "
        f"{a.finding.summary}"
        for a in glance.alerts
    ]
    for block in (notes, alerts, [_controller(glance)]):
        if block:
            say("")
        for line in block:
            say(
                textwrap.fill(
                    plain(line),
                    _WIDTH,
                    subsequent_indent="  ",
                    break_on_hyphens=False,
                    break_long_words=False,
                )
            )


def _host_json(host: HostStatus) -> dict[str, Any]:
    report, pause = host.seen.report, host.pause
    return {
        "host": host.seen.host,
        "state": host.standing.value,
        "node_pid": report and report.node_pid,
        "runner_pid": report and report.runner_pid,
        "queued": report and report.journal.queued,
        "parked": report and report.journal.parked,
        "memories": report and memories_by_agent(report),
        "last_digest": iso_time(report.last_good_digest_at if report else None),
        "memory_files": [{**asdict(budget), "percent": budget.percent} for budget in host.budgets],
        "problem": _problem(host),
        "pending": host.pending,
        "paused": pause and {"until": iso_time(pause.until), "reason": pause.reason},
    }


def _row(host: HostStatus) -> tuple[object, ...]:
    report = host.seen.report
    if report is None:
        return host.seen.host, host.standing, None, None, None, None
    memories = memories_by_agent(report)
    failed = report.last_digest is not None and not report.last_digest.ok
    digest = "failed" if failed else ago(report.last_good_digest_at, report.at)
    total = "?" if memories is None else sum(memories.values())
    return host.seen.host, host.standing, report.journal.queued, report.journal.parked, total, digest


def _memory_file_rows(host: HostStatus) -> Iterator[tuple[str, ...]]:
    fullness = {(budget.agent, budget.file): budget.fullness for budget in host.budgets}
    for agent in dict.fromkeys(budget.agent for budget in host.budgets):
        yield agent, *(fullness.get((agent, file), "off") for file in ("MEMORY.md", "USER.md"))


def _problem(host: HostStatus) -> str | None:
    unseen = host.budgets_unseen and f"its memory files cannot be looked at: {host.budgets_unseen}"
    report = host.seen.report
    if report is None:
        lost = host.seen.lost
        return host.seen.unreachable or (f"{lost.evidence}. {lost.fix}" if lost else unseen)
    outage = f"the gateway is not serving: {report.meter.outage.reason}" if report.meter.outage else None
    obstacle = report.obstacle.message if report.obstacle else None
    return obstacle or report.runner_error or report.journal.refusing or outage or unseen


def _notes(host: HostStatus, now: float) -> Iterator[str]:
    if problem := _problem(host):
        yield problem
    if host.standing in _NEXT_STEPS:
        yield _NEXT_STEPS[host.standing].format(host=host.seen.host)
    if host.pause:
        yield f"paused for another {span(host.pause.until - now)}" + f" ({host.pause.reason})" * bool(
            host.pause.reason
        )
    if host.pending:
        yield f"{counted(len(host.pending), 'edit')} pending. See `fleetmem plan`."


def _controller(glance: FleetStatus) -> str:
    last = glance.last_pass
    line = staleness(last, glance.controller_running, glance.at) or (
        f"The controller's last pass was {ago(last.at if last else None, glance.at)}: "
        f"{counted(len(glance.alerts), 'alert')} firing."
    )
    return f"{line} The outbox holds {counted(glance.outbox, 'message')}." if glance.outbox else line
