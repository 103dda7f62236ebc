"""Prints plans, for `plan` and `apply`."""

from dataclasses import asdict
from typing import Any

from fleetmem.cli.output import say
from fleetmem.controller.rollout.plan import HostPlan


def plan_json(plan: HostPlan) -> dict[str, Any]:
    return {
        "host": plan.host.name,
        "action": plan.action,
        "changes": [asdict(change) for change in plan.changes],
        "refusals": plan.refusals,
        "notes": plan.notes,
    }


def print_plan(plan: HostPlan) -> None:
    say(f"{plan.host.name}: {'refused' if plan.refusals else plan.action.sentence}")
    for line in (
        *map(str, plan.changes),
        *(f"! {r}" for r in plan.refusals),
        *(f"note: {n}" for n in plan.notes),
    ):
        say(f"  {line}")
