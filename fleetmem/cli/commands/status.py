"""Show the whole fleet on one screen."""

import sys
import textwrap
import time
from collections.abc import Iterator
from dataclasses import asdict
from datetime import timedelta
from typing import Any

import click

from fleetmem.cli.alert_list import alert_json
from fleetmem.cli.options import json_option, limit_option, load_fleet
from fleetmem.cli.output import iso_time, plain, print_json, print_table, say
from fleetmem.errors import BadInputError
from fleetmem.inventory.times import parse_duration
from fleetmem.operations import status
from fleetmem.operations.status import FleetStatus, HostState, HostStatus
from fleetmem.wording import ago, counted, span

# The screen fits 80 columns, and needs no colour.
_WRAPPER = textwrap.TextWrapper(79, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False)
_NEXT_STEPS = {
    HostState.DOWN: "no node runs. See `fleetmem logs {host}`; `fleetmem apply` starts it.",
    HostState.NOT_APPLIED: "never applied. `fleetmem apply` sets it up.",
}


@click.command()
@limit_option
@click.option("--watch", is_flag=True, help="Show it again and again, until interrupted.")
@click.option(
    "--every", type=parse_duration, default="5s", metavar="TIME", help="With --watch. [default: 5s]"
)
@json_option
def command(limit: tuple[str, ...], watch: bool, every: timedelta, as_json: bool) -> None:
    """Show the whole fleet on one screen. It asks the nodes, and needs no running controller."""
    if watch and as_json:
        raise BadInputError("--json prints one object, so it cannot go with --watch.")
    fleet = load_fleet()
    if not watch:
        found = status.run(fleet, limit)
        if as_json:
            print_json(_json(found))
        else:
            _print(found)
        raise click.exceptions.Exit(found.exit_code)
    try:
        while True:
            found = status.run(fleet, limit)
            click.clear()  # which does nothing in a pipe
            _print(found)
            click.echo()
            sys.stdout.flush()
            time.sleep(max(every.total_seconds(), 0.2))
    except KeyboardInterrupt:
        return


def _json(found: FleetStatus) -> dict[str, Any]:
    controller = found.controller
    last_pass = iso_time(controller.last_pass_at)
    return {
        "hosts": [_host_json(host) for host in found.hosts],
        "alerts": [alert_json(alert) for alert in controller.alerts],
        "controller": {"running": controller.running, "last_pass": last_pass, "outbox": controller.outbox},
    }


def _print(found: FleetStatus) -> None:
    print_table(("HOST", "STATE", "QUEUED", "PARKED", "MEMORIES", "LAST DIGEST"), map(_row, found.hosts))
    if agents := [row for host in found.hosts for row in _agent_rows(host)]:
        columns = 6 if any(host.budgets for host in found.hosts) else 4
        say("")
        headers = ("AGENT", "HOST", "MEMORIES", "LAST WRITE", "MEMORY.md", "USER.md")
        print_table(headers[:columns], (row[:columns] for row in agents))
    notes = [f"{host.seen.host}: {note}" for host in found.hosts for note in _notes(host, found.at)]
    alerts = [
        f"{a.finding.severity}{' (muted)' if a.muted_by else ''}: {a.finding.name} on {a.finding.place}: "
        f"{a.finding.summary}"
        for a in found.controller.alerts
    ]
    for block in (notes, alerts, [_controller(found)]):
        if block:
            say("")
        for line in block:
            say(_WRAPPER.fill(plain(line)))


def _host_json(host: HostStatus) -> dict[str, Any]:
    report, pause = host.seen.report, host.pause
    return {
        "host": host.seen.host,
        "state": host.state.value,
        "node_pid": report and report.node_pid,
        "runner_pid": report and report.runner_pid,
        "queued": report and report.journal.queued,
        "parked": report and report.journal.parked,
        "memories": host.memories,
        "last_writes": report and {agent: iso_time(at) for agent, at in report.last_writes.items()},
        "replica_lag_seconds": round(report.replica.lag, 1) if report and report.replica else None,
        "last_digest": iso_time(report.last_good_digest_at if report else None),
        "memory_files": [{**asdict(budget), "percent": budget.percent} for budget in host.budgets],
        "problem": _problem(host),
        "pending": host.pending,
        "paused": pause and {"until": iso_time(pause.until), "reason": pause.reason},
    }


def _row(host: HostStatus) -> tuple[object, ...]:
    report = host.seen.report
    if report is None:
        return host.seen.host, host.state, None, None, None, None
    memories = host.memories
    failed = report.last_digest is not None and not report.last_digest.ok
    digest = "failed" if failed else ago(report.last_good_digest_at, report.at)
    total = "?" if memories is None else sum(memories.values())
    return host.seen.host, host.state, report.journal.queued, report.journal.parked, total, digest


def _agent_rows(host: HostStatus) -> Iterator[tuple[object, ...]]:
    fullness = {(budget.agent, budget.file): budget.fullness for budget in host.budgets}
    report, with_files = host.seen.report, [budget.agent for budget in host.budgets]
    for agent in dict.fromkeys(
        [*(agent.name for agent in (report.spec.agents if report else ())), *with_files]
    ):
        count, last = (host.memories or {}).get(agent), None
        if report and agent in report.last_writes:
            last = ago(report.last_writes[agent], report.at).replace("never", "none on record")
        files = (
            fullness.get((agent, file), "off") if agent in with_files else None
            for file in ("MEMORY.md", "USER.md")
        )
        yield agent, host.seen.host, count, last, *files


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
    if (report := host.seen.report) and (replica := report.replica) and replica.problem:
        yield f"its replica {f'is {span(replica.lag)} behind' if replica.lag else 'is in trouble'}: {replica.problem}"
    for agent in report.moving if report else ():
        yield f"{agent} is half moved, and its writes wait. Finish with `fleetmem apply --move`."
    if host.state in _NEXT_STEPS:
        yield _NEXT_STEPS[host.state].format(host=host.seen.host)
    if host.pause:
        reason = f" ({host.pause.reason})" if host.pause.reason else ""
        yield f"paused for another {span(host.pause.until - now)}{reason}"
    if host.pending:
        yield f"{counted(len(host.pending), 'edit')} pending. See `fleetmem plan`."


def _controller(found: FleetStatus) -> str:
    controller = found.controller
    line = controller.staleness(found.at) or (
        f"The controller's last pass was {ago(controller.last_pass_at, found.at)}: "
        f"{counted(len(controller.alerts), 'alert')} firing."
    )
    return f"{line} The outbox holds {counted(controller.outbox, 'message')}." if controller.outbox else line
