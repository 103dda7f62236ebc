"""Prints plans, for `plan` and `apply`."""

from collections.abc import Sequence
from dataclasses import asdict

from fleetmem.cli.output import errors_json, print_json, say
from fleetmem.operations.apply import FleetPlan, ProfileChanges


def print_plan_json(plan: FleetPlan, *, ok: bool) -> None:
    hosts = [
        {
            "host": each.host.name,
            "action": each.action,
            "changes": [asdict(change) for change in each.changes],
            "refusals": each.refusals,
            "notes": each.notes,
        }
        for each in plan.hosts
    ]
    profiles = [asdict(profile) for profile in plan.profiles]
    print_json({"ok": ok, "hosts": hosts, "profiles": profiles, "errors": errors_json(plan.errors)})


def print_changes(changes: Sequence[object], refusals: Sequence[str], notes: Sequence[str]) -> None:
    for prefix, lines in (("", changes), ("! ", refusals), ("note: ", notes)):
        for line in lines:
            say(f"  {prefix}{line}")


def print_profiles(profiles: Sequence[ProfileChanges], *, done: bool) -> None:
    for profile in profiles:
        state = "refused" if profile.refusals else "changed" if done else "change it"
        is_same = not profile.changes and not profile.refusals
        say(f"{profile.host}: profile of {profile.agent}: {'no changes' if is_same else state}")
        print_changes(profile.changes, profile.refusals, profile.notes)
        if profile.restart:
            needs = "needs" if done else "will need"
            say(f"  its gateway is running, and {needs} a restart: {profile.restart}")
