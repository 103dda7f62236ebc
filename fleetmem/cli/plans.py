"""Prints plans, for `plan` and `apply`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import NamedTuple

from fleetmem.cli.output import errors_json, print_json, say
from fleetmem.operations.apply import Action, FleetPlan, HostPlan, ProfileChanges
from fleetmem.wording import counted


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
    profiles = [{k: v for k, v in asdict(profile).items() if k != "is_new"} for profile in plan.profiles]
    print_json({"ok": ok, "hosts": hosts, "profiles": profiles, "errors": errors_json(plan.errors)})


class _Entry(NamedTuple):
    """A host, or a profile."""

    title: str
    is_same: bool
    are_news: bool  # its changes alter what is there, and are still to be made
    changes: Sequence[object] = ()
    refusals: Sequence[str] = ()
    notes: Sequence[str] = ()
    restart: str | None = None


def print_plan(plan: FleetPlan, *, done: bool, verbose: bool) -> None:
    entries = [_of_host(each, done) for each in plan.hosts] + [_of_profile(p, done) for p in plan.profiles]
    for line in _in_full(entries) if verbose else _in_brief(entries, bool(plan.errors)):
        say(line)


def _of_host(plan: HostPlan, done: bool) -> _Entry:
    name, is_same = plan.host.name, plan.action is Action.NOTHING and not plan.refusals
    if done:  # its notes were told before the work began
        return _Entry(f"{name}: {'no changes' if is_same else 'serving'}", is_same, False)
    title = f"{name}: {'refused' if plan.refusals else plan.action.sentence}"
    return _Entry(title, is_same, plan.seen.applied is not None, plan.changes, plan.refusals, plan.notes)


def _of_profile(profile: ProfileChanges, done: bool) -> _Entry:
    is_same = not profile.changes and not profile.refusals
    state = "no changes" if is_same else "refused" if profile.refusals else "changed" if done else "change it"
    needs = "needs" if done else "will need"
    return _Entry(
        f"{profile.host}: profile of {profile.agent}: {state}",
        is_same,
        not done and not profile.is_new,
        profile.changes,
        profile.refusals,
        profile.notes,
        profile.restart and f"its gateway is running, and {needs} a restart: {profile.restart}",
    )


def _in_full(entries: Iterable[_Entry]) -> Iterator[str]:
    for entry in entries:
        yield entry.title
        yield from (f"  {change}" for change in entry.changes)
        yield from (f"  ! {refusal}" for refusal in entry.refusals)
        yield from (f"  note: {note}" for note in entry.notes)
        yield from [f"  {entry.restart}"] if entry.restart else ()


def _in_brief(entries: Sequence[_Entry], some_failed: bool) -> Iterator[str]:
    """A note that several share is told once, at the end."""
    times = Counter(note for entry in entries for note in entry.notes)
    same = unlisted = 0
    for entry in entries:
        notes = [note for note in entry.notes if times[note] == 1]
        if entry.is_same and not notes:
            same += 1
            continue
        changes = entry.changes if entry.are_news else ()
        unlisted += len(entry.changes) - len(changes)
        yield from _in_full([entry._replace(changes=changes, notes=notes)])
    yield from (f"note, for {count} of them: {note}" for note, count in times.items() if count > 1)
    rest = [f"{counted(same, 'host or profile', 'hosts or profiles')} unchanged"] if same else []
    rest += [f"{counted(unlisted, 'change')} not listed"] if unlisted else []
    if entries and same == len(entries) and not some_failed:
        yield "No changes."
    elif rest:
        yield f"{'; '.join(rest)} (--verbose lists all)"
