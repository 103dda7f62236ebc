"""What `apply` would do to a profile, and whether it may."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from fleetmem.hermes.comparison import ProfileComparison
from fleetmem.hermes.compatibility import conflicts, mixed_memories
from fleetmem.hermes.effective import wanted_namespace
from fleetmem.hermes.formats import ABSENT, UnusableFileError, edited, same, value_at
from fleetmem.hermes.spec import CONFIG, AppliedProfile, CronJob, Keys, Package, ProfileSpec, Setting, on_host
from fleetmem.hermes.wanted import NAME_IN_HERMES
from fleetmem.host.hermes.keys import TOKEN
from fleetmem.inventory.profile import Provider

BUILT_IN_ONLY = "with only the built-in memory, a one-shot run (`hermes -z`) saves nothing by itself"
_SHORTEST_KEY = 8


@dataclass(frozen=True)
class FileEdit:
    path: str
    before: str | None = field(repr=False)
    after: str | None = field(repr=False)  # None removes it
    mode: int = 0o600  # of a new file


@dataclass
class ProfilePlan:
    comparison: ProfileComparison = field(repr=False)
    record: AppliedProfile
    changes: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    edits: list[FileEdit] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)
    installs: list[Package] = field(default_factory=list)
    scrub: list[str] = field(default_factory=list, repr=False)  # keys found in its files
    creates: dict[str, str | None] = field(default_factory=dict)  # by path; None is a folder
    jobs: list[CronJob] = field(default_factory=list)  # to add, or to bring in line
    removes_jobs: list[str] = field(default_factory=list)
    reloads: bool = False
    restart: str | None = None  # how to restart the running gateway, which would not see the changes

    @property
    def agent(self) -> str:
        return self.comparison.spec.agent

    @property
    def is_new(self) -> bool:
        files = (*self.comparison.facts.files.values(), *self.comparison.effective.home.files.values())
        return all(file.text is None for file in files)


def plan_profile(seen: ProfileComparison, *, start_empty: bool = False) -> ProfilePlan:
    plan = ProfilePlan(seen, _record(seen))
    plan.refusals += _obstacles(seen)
    if not plan.refusals and not start_empty:
        plan.refusals += _orphaned(seen)
    if plan.refusals:
        return plan
    for step in (_packages, _settings, _files, _keys, _drop_in):
        step(plan, seen)
    if plan.changes and seen.effective.home.gateway:
        plan.restart = seen.restart
    for step in (_token, _wiki):  # a running gateway reads these anew
        step(plan, seen)
    if not plan.changes and plan.record != seen.applied:
        plan.changes.append("record the profile as applied; its files already match")
    plan.notes += _notes(seen)
    return plan


def _record(seen: ProfileComparison) -> AppliedProfile:
    last, spec = seen.applied, seen.spec
    if last and _wiring(last.spec) == _wiring(spec):
        return last.model_copy(update={"format": 2, "spec": spec})
    return AppliedProfile(spec=spec, wired_at=seen.survey.at, last_message=seen.facts.talk.last_message)


def _wiring(spec: ProfileSpec) -> tuple[object, ...]:
    return spec.home, _names_of_store(spec.provider), spec.user_id, spec.agent_id


def _names_of_store(provider: Provider) -> set[str]:
    """Hermes's names for the providers that use the same memories as this one."""
    alike = (other for other in Provider if other is provider or (other.uses_gate and provider.uses_gate))
    return {NAME_IN_HERMES[other] for other in alike}


def _obstacles(seen: ProfileComparison) -> Iterator[str]:
    facts = seen.facts
    if problem := facts.installation.problem:
        yield f"{problem}. Install Hermes on the host, or give its path as the profile's `hermes`."
    yield from (f"{why}. Mend the file by hand." for why in seen.unusable)
    yield from (f"{other} has the same home, {facts.home}. Give each its own." for other in seen.home_sharers)
    yield from (f"cannot read host-file:{path}. Create it on the host." for path in facts.keys.unreadable)
    if seen.spec.secrets and facts.keys.file is None:
        yield "the host has no private tmpfs folder for keys: neither /run/user/UID nor /dev/shm."
    yield from (f"{what}: {why}. {fix}" for what, why, fix in (*mixed_memories(seen), *conflicts(seen)))
    for mismatch in seen.overridden():
        yield f"{seen.effective.home.managed_folder}/{mismatch}, and Hermes lets that win. Remove it there."


def _orphaned(seen: ProfileComparison) -> Iterator[str]:
    """An agent that has talked has memories where it was wired, unless that place is another profile's."""
    spec, last = seen.spec, seen.applied
    if last is None:
        same_provider = seen.effective.text(CONFIG, "memory", "provider") in _names_of_store(spec.provider)
        before = seen.effective.namespace if same_provider and not seen.namespace_sharers() else None
    else:  # Hy-Memory's ids were judged with the sidecar, against its bank.
        same_provider = last.spec.provider is spec.provider and not spec.provider.uses_gate
        before = wanted_namespace(last.spec, seen.survey.user_home) if same_provider else None
    if before is None or not seen.facts.talk.last_message or before == seen.namespace:
        return
    if spec.provider.uses_gate and before.startswith(f"{spec.user_id}/{spec.agent_id} at "):
        return  # the same ids, and the gate in place of another address
    keys = {Provider.RUNTIME_MEMORY: "runtime_memory.store", Provider.HONCHO: "agent_id and honcho.workspace"}
    yield (
        f"its memories are in {before}, and it would look in {seen.namespace}. To keep them, set "
        f"{keys.get(spec.provider, 'user_id and agent_id')} to match; or apply with --start-empty {spec.agent}."
    )


def _packages(plan: ProfilePlan, seen: ProfileComparison) -> None:
    plan.installs = [package for package in seen.missing_packages if package.installs]
    plan.changes += (
        f"install {package.requirement[-1]} in Hermes's environment" for package in plan.installs
    )
    plan.links = {name: target for name, target in seen.wrong_links.items() if target}
    plan.changes += (f"link {name} to {to or 'the plugin'}" for name, to in seen.wrong_links.items())


def _settings(plan: ProfilePlan, seen: ProfileComparison) -> None:
    edits: dict[str, dict[Keys, Any]] = {}
    for setting, left in _given_up(seen):
        edits.setdefault(setting.file, {})[setting.keys] = left
        plan.changes.append(f"{setting.name}: remove it, as the inventory no longer sets it")
    for mismatch in seen.own_mismatches():
        found, wanted = mismatch.found, mismatch.wanted
        edits.setdefault(mismatch.setting.file, {})[mismatch.setting.keys] = wanted
        plan.changes.append(mismatch.change)
        is_literal = isinstance(found, str) and not found.startswith("${")
        if mismatch.is_secret and is_literal and len(found) >= _SHORTEST_KEY:
            plan.scrub.append(found)
    for name, changed in edits.items():
        path, before = f"{seen.facts.home}/{name}", seen.effective.home.files[name].text
        try:
            plan.edits.append(FileEdit(path, before, edited(name, before or "", changed)))
        except UnusableFileError as error:
            plan.refusals.append(f"{path}: {error}. Mend the file by hand.")


def _given_up(seen: ProfileComparison) -> Iterator[tuple[Setting, Any]]:
    """The settings last applied that are no longer wanted and still stand, each with what is left of its key."""
    wanted = {(setting.file, setting.keys): setting for setting in seen.spec.settings}
    for last in seen.applied.spec.settings if seen.applied else ():
        found = value_at(seen.effective.own.get(last.file), last.keys)
        now = wanted.get((last.file, last.keys))
        if last.item_mark:
            if now is None and isinstance(found, list) and found != last.others_in(found):
                yield last, last.others_in(found) or ABSENT
        elif not last.absent and same(found, on_host(last.value, seen.survey.user_home)):
            if now is None:
                yield last, ABSENT
            elif now.item_mark:
                yield last, [now.value]


def _files(plan: ProfilePlan, seen: ProfileComparison) -> None:
    for name in seen.changed_files:
        before = seen.facts.files[name].text
        plan.edits.append(FileEdit(f"{seen.facts.home}/{name}", before, seen.spec.files[name]))
        plan.changes.append(f"{'write' if before is None else 'replace'} {name}")


def _wiki(plan: ProfilePlan, seen: ProfileComparison) -> None:
    if wiki := seen.spec.wiki:
        plan.creates = {path: wiki.skeleton[path] for path in seen.facts.wiki.missing}
    plan.jobs, plan.removes_jobs = seen.wrong_jobs, [job.id for job in seen.surplus_jobs]
    plan.changes += (f"create {path}" for path in plan.creates)
    plan.changes += (f"set up the cron job {job.name} ({job.schedule})" for job in plan.jobs)
    plan.changes += (f"remove the cron job {job.name} ({job.id})" for job in seen.surplus_jobs)


def _differing_keys(seen: ProfileComparison) -> set[str]:
    keys = seen.facts.keys
    return {*keys.stale} | ({*keys.held} ^ {*seen.spec.secrets})


def _keys(plan: ProfilePlan, seen: ProfileComparison) -> None:
    if differing := sorted(_differing_keys(seen) - {TOKEN}):
        plan.changes.append(f"update its keys in the runtime folder: {', '.join(differing)}")


def _token(plan: ProfilePlan, seen: ProfileComparison) -> None:
    if TOKEN in _differing_keys(seen):
        plan.changes.append("update its token in the runtime folder")


def _drop_in(plan: ProfilePlan, seen: ProfileComparison) -> None:
    unit, before = seen.facts.unit, seen.facts.drop_in.text
    if unit is None or before == seen.drop_in:
        return
    if not unit.writable:
        plan.refusals.append(
            f"{unit.name} is a system unit, and this login may not write {unit.drop_in}. "
            "Make the gateway a user unit, or create that file's folder and give it to this user."
        )
    plan.edits.append(FileEdit(unit.drop_in, before, seen.drop_in, 0o644))
    plan.changes.append(f"{'remove' if seen.drop_in is None else 'write'} {unit.drop_in}")
    plan.reloads = unit.installed


def _notes(seen: ProfileComparison) -> Iterator[str]:
    spec = seen.spec
    if untested := seen.facts.installation.untested:
        yield f"{untested}. `fleetmem verify` has it load the provider, and compares its turns with the journal."
    if spec.provider is Provider.HY_MEMORY and seen.facts.installation.one_gateway:
        yield "on this Hermes the plugin stores cron runs as the user's words, and `provider: fleetmem` does not."
    if any(mismatch.setting.keys == ("HY_MEMORY_WRITE_TURN_WINDOW",) for mismatch in seen.own_mismatches()):
        yield (
            "every turn is written at once, so none is lost; that means more extraction calls than the plugin's "
            "own window of 5 turns. The profile's write_turn_window sets it."
            if spec.write_turn_window == 1
            else f"a crash can lose {spec.write_turn_window - 1} turns, and Hermes's API server writes none at all."
        )
    if spec.provider is Provider.NONE:
        yield f"{BUILT_IN_ONLY}."
    for package in (package for package in seen.missing_packages if not package.installs):
        yield f"{package.needed_by} needs a package that Hermes lacks. Run there: {seen.install_command(package)}"
    if spec.wiki and not seen.facts.wiki.server_found:
        yield f"the wiki's server, {spec.wiki.server}, is not on the host. Install it (npx comes with Node.js)."
    yield from (f"the skill folder {folder} does not exist." for folder in seen.facts.missing_folders)
