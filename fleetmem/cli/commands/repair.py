"""Mend a bank: its graph, its embeddings, or the namespaces of its memories."""

import threading
import time
from collections.abc import Callable
from typing import Any

import click

from fleetmem.cli.completion import complete_hosts
from fleetmem.cli.fleet import finish, load_fleet
from fleetmem.cli.long_work import under_way
from fleetmem.cli.options import dry_run_option, json_option, yes_option
from fleetmem.cli.output import confirm, print_json, progress, say_midway
from fleetmem.cli.settings import current_settings
from fleetmem.cli.windows import print_windows, window_json
from fleetmem.controller.fleet import Fleet
from fleetmem.controller.state.grants import Grants
from fleetmem.controller.transport.link import NodeLink
from fleetmem.controller.windows.repair_plan import RepairPlan, plan_embeddings, plan_graph, plan_namespace
from fleetmem.controller.windows.run import copy_or_warn, run_window
from fleetmem.errors import FleetmemError
from fleetmem.inventory.model import Host
from fleetmem.protocol.report import NodeReport
from fleetmem.protocol.requests import GetReport, GetWindows, Inject, OpenWindow
from fleetmem.protocol.spec import HostSpec
from fleetmem.protocol.windows import WindowKind, WindowRecord, new_window_id

_SHOWN_EVERY = 3.0


@click.group("repair")
def command() -> None:
    """Mend a copy of a bank, and put it in the bank's place. There is a snapshot before and after."""


def _repair_command(function: Callable[..., None]) -> click.Command:
    no_digest = click.option(
        "--no-digest", is_flag=True, help="Leave a new graph's schemas to the next digest."
    )
    for decorate in (
        json_option,
        yes_option,
        dry_run_option,
        no_digest,
        click.argument("host_name", metavar="HOST", shell_complete=complete_hosts),
    ):
        function = decorate(function)
    return command.command(function.__name__)(function)


@_repair_command
def graph(**options: Any) -> None:
    """Make HOST's graph anew at the embedder's width, and digest, so that its schemas return."""
    _repair(lambda report, _: plan_graph(report), **options)


@_repair_command
@click.option(
    "--all", "everything", is_flag=True, help="Embed every row, even under an unchanged model name."
)
def embeddings(everything: bool, **options: Any) -> None:
    """Move HOST's bank to the inventory's embedder, and merge stray collections into it. No LLM is called."""
    _repair(lambda report, wanted: plan_embeddings(report, wanted, everything=everything), **options)


@_repair_command
@click.option(
    "--move", "moves", multiple=True, metavar="USER_ID/AGENT_ID=AGENT", help="Give AGENT these memories."
)
def namespace(moves: tuple[str, ...], **options: Any) -> None:
    """Move memories to an agent. An agent whose ids have changed in the inventory takes its own along."""
    _repair(lambda report, wanted: plan_namespace(report, wanted, moves), **options)


def _repair(
    planner: Callable[[NodeReport, HostSpec], RepairPlan],
    host_name: str,
    no_digest: bool,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    fleet = load_fleet()
    host = fleet.node_named(host_name)
    assert host.spec
    link = fleet.link(host)
    with under_way("This command had changed nothing."):
        report = _report_after_any_repair(link)
    if report.bank.error and not report.bank.awaits_writer:
        raise FleetmemError(
            f"{host.name}: {report.bank.error}. No repair mends that: fleetmem restore {host.name}"
        )
    plan = planner(report, host.spec)
    for step in plan.steps or ["there is nothing to mend"]:
        say_midway(f"{host.name}: {step}", err=as_json)
    result: dict[str, Any] = {"ok": True, "host": host.name, "repair": plan.job.kind, "steps": plan.steps}
    if dry_run or not plan.steps:
        if as_json:
            print_json(result | {"dry_run": dry_run})
        return
    confirm(f"Repair the bank of {host.name}?", yes)
    references = plan.job.spec_after(report.spec).sidecar.injected_references
    Grants(fleet.inventory, current_settings().state_folder).require(host, references)
    link.call(Inject(secrets=fleet.secrets.resolve(references)))
    request = OpenWindow(window_id=new_window_id(), kind=WindowKind.REPAIR, repair=plan.job, keep=None)
    with under_way(_left_to_do(host, plan)):
        record = _watched(fleet, host, request)
    result |= record.model_dump(include={"ok", "reason", "snapshot", "mended"})
    say_midway(f"{host.name}: {_ending(record)}", err=as_json)
    if record.ok and record.mended and record.mended.graph_rebuilt and not no_digest:
        with under_way("The bank is repaired. Its schemas return with a digest."):
            digest = _digest(fleet, host)
        result |= {"ok": digest.ok, "digest": window_json(host.name, digest)}
        if not as_json:
            print_windows({host.name: digest})
    with under_way("The repair has ended. `run` or `backup` copies its snapshots."):
        copy_or_warn(fleet, host, progress)
    if record.ok and plan.job.renamed:
        progress(
            f"Give the agents their new ids now, or their writes are parked: fleetmem apply --limit {host.name}"
        )
    if as_json:
        print_json(result)
    finish({}, failed=not result["ok"])


def _left_to_do(host: Host, plan: RepairPlan) -> str:
    whole = (
        "The node finishes a repair that it has begun, or else takes it back. `fleetmem history` shows which."
    )
    if plan.job.renamed:
        return f"{whole} Then give the agents their new ids: fleetmem apply --limit {host.name}"
    return f"{whole} If it makes the graph anew, schemas return with: fleetmem digest --limit {host.name}"


def _report_after_any_repair(link: NodeLink) -> NodeReport:
    """A repair outlives the command that began it, so a second run waits for that one."""
    shown = ""
    while (report := link.call(GetReport())).window and report.window.kind is WindowKind.REPAIR:
        if (line := f"{link.host.name}: a repair is under way: {_stage(report.window)}") != shown:
            progress(shown := line)
        time.sleep(1)
    return report


def _stage(record: WindowRecord) -> str:
    return record.progress or record.steps[-1].step


def _watched(fleet: Fleet, host: Host, request: OpenWindow) -> WindowRecord:
    ended = threading.Event()

    def show() -> None:
        shown = ""
        while not ended.wait(_SHOWN_EVERY):
            try:
                found = fleet.link(host).call(GetWindows(id=request.window_id)).windows
            except FleetmemError:  # `run_window` bears a silence, or reports it
                continue
            if found and found[0].ended is None and (stage := _stage(found[0])) != shown:
                progress(f"{host.name}: {(shown := stage)}")

    threading.Thread(target=show, daemon=True).start()
    try:
        return run_window(fleet, host, request, progress)
    finally:
        ended.set()


def _digest(fleet: Fleet, host: Host) -> WindowRecord:
    timeout = fleet.inventory.policies.digest.timeout.total_seconds()
    # With no retention, since pruning would take the snapshot from before the repair.
    request = OpenWindow(window_id=new_window_id(), kind=WindowKind.DIGEST, timeout=timeout, keep=None)
    return run_window(fleet, host, request, progress)


def _ending(record: WindowRecord) -> str:
    if record.mended is None:
        return f"not repaired{record.bank_afterwards}: {record.reason}"
    if not record.ok:
        return f"repaired, but no snapshot holds the repair: {record.reason}. Take one: fleetmem backup"
    mended = record.mended
    counts = {
        "rows embedded": mended.embedded,
        "rows moved": mended.moved,
        "duplicates hidden": mended.duplicates,
        "digest marks cleared": mended.marks_cleared,
        "schemas kept": mended.schemas,
    }
    done = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
    return f"repaired{done and f' ({done})'}. The bank as it was is in snapshot {record.id}."
