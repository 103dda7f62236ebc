"""Mend a bank: its graph, its embeddings, the namespaces of its memories, or its store."""

from collections.abc import Callable
from typing import Any

import click

from fleetmem.cli.options import dry_run_option, host_argument, json_option, load_fleet, yes_option
from fleetmem.cli.output import confirm, finish, print_json, say_midway, show_event
from fleetmem.cli.windows import print_windows, window_json
from fleetmem.operations import repair
from fleetmem.operations.events import Event
from fleetmem.protocol.windows import RepairKind, WindowKind, WindowRecord


@click.group("repair")
def command() -> None:
    """Mend a copy of a bank, and put it in the bank's place. There is a snapshot before and after."""


def _repair_command(function: Callable[..., None]) -> click.Command:
    no_digest = click.option(
        "--no-digest", is_flag=True, help="Leave a new graph's schemas to the next digest."
    )
    for decorate in (json_option, yes_option, dry_run_option, no_digest, host_argument):
        function = decorate(function)
    return command.command(function.__name__)(function)


@_repair_command
def graph(**options: Any) -> None:
    """Make HOST's graph anew at the embedder's width, and digest, so that its schemas return."""
    _repair(RepairKind.GRAPH, **options)


@_repair_command
@click.option(
    "--all", "everything", is_flag=True, help="Embed every row, even under an unchanged model name."
)
def embeddings(**options: Any) -> None:
    """Move HOST's bank to the inventory's embedder, and merge stray collections into it. No LLM is called."""
    _repair(RepairKind.EMBEDDINGS, **options)


@_repair_command
@click.option(
    "--move", "moves", multiple=True, metavar="USER_ID/AGENT_ID=AGENT", help="Give AGENT these memories."
)
def namespace(**options: Any) -> None:
    """Move memories to an agent. An agent whose ids have changed in the inventory takes its own along."""
    _repair(RepairKind.NAMESPACE, **options)


@_repair_command
def store(**options: Any) -> None:
    """Move HOST's bank into the store that the inventory names, with its ids and vectors. No model is called."""
    _repair(RepairKind.STORE, **options)


def _repair(
    kind: RepairKind, host_name: str, no_digest: bool, dry_run: bool, yes: bool, as_json: bool, **scope: Any
) -> None:
    def show(event: Event) -> None:
        if not isinstance(event, repair.WindowEnded):
            show_event(event)
        elif event.record.kind is WindowKind.REPAIR:
            say_midway(f"{host_name}: {_ending(event.record)}", err=as_json)
        elif not as_json:
            print_windows({host_name: event.record})

    fleet = load_fleet()
    plan = repair.plan(fleet, host_name, kind, show, **scope)
    for step in plan.steps or ["there is nothing to mend"]:
        say_midway(f"{host_name}: {step}", err=as_json)
    result: dict[str, Any] = {"ok": True, "host": host_name, "repair": plan.job.kind, "steps": plan.steps}
    if dry_run or not plan.steps:
        if as_json:
            print_json(result | {"dry_run": dry_run})
        return
    confirm(f"Repair the bank of {host_name}?", yes)
    done = repair.run(fleet, plan, show, digest=not no_digest)
    if as_json:
        result |= done.repair.model_dump(include={"reason", "snapshot", "mended"}) | {"ok": done.ok}
        print_json(result | ({"digest": window_json(host_name, done.digest)} if done.digest else {}))
    finish(failed=not done.ok)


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
