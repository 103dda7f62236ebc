"""Turns a survey into an inventory that describes what runs, under the ids that it already uses."""

import io
import re
import textwrap
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter, ValidationError
from ruamel.yaml import YAML

from fleetmem.audit.sidecar import AuditedSidecar
from fleetmem.audit.sidecar_entry import sidecar_entry
from fleetmem.audit.survey import DEFAULT_AGENT, HermesProfile, Survey
from fleetmem.audit.verdicts import check_case
from fleetmem.checks.verdict import Status
from fleetmem.inventory.keys import FORMAT, HostKeys
from fleetmem.inventory.profile import Provider
from fleetmem.inventory.values import Identifier
from fleetmem.protocol.spec import CANARY_USER, StoreKind

_PREFACE = (
    "Written by `fleetmem adopt`, which copies no key. Point each api_key at yours (env:, file:, vault: or "
    "host-file:), then run `fleetmem validate` and `fleetmem plan`."
)
_WRAPPER = textwrap.TextWrapper(108, break_long_words=False, break_on_hyphens=False)


@dataclass
class Adoption:
    user: str
    hosts: dict[str, dict[str, Any]] = field(default_factory=dict)
    profiles: dict[str, dict[str, Any]] = field(default_factory=dict)
    agents: dict[str, dict[str, Any]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def inventory(self) -> dict[str, Any]:
        sections = {"hosts": self.hosts, "profiles": self.profiles, "agents": self.agents}
        return {"version": FORMAT, "user": self.user, **{key: each for key, each in sections.items() if each}}

    def to_yaml(self) -> str:
        text = io.StringIO()
        for note in (_PREFACE, *self.notes):
            # Notes quote ids and paths from the host, and a line break in one must not end the comment.
            printable = "".join(c if c.isprintable() else "?" for c in note)
            lines = [printable] if note.startswith("  ") else _WRAPPER.wrap(printable)
            text.writelines(f"# {line}\n" for line in lines)
        yaml = YAML()
        yaml.width = 1 << 16
        yaml.dump(self.inventory, text)
        return text.getvalue()


def adopt(survey: Survey, target: str | None, whole_host: bool) -> Adoption:
    """With `whole_host`, profiles that use none of the sidecars are adopted too."""
    adoption = Adoption(user=survey.login)
    address = target.removeprefix("ssh://").rpartition("@")[2].partition(":")[0] if target else survey.machine
    machine = _as_name(address)
    sidecars = [sidecar for sidecar in survey.sidecars if sidecar.address]
    for sidecar in sidecars:
        name = _unused(f"{machine}-{sidecar.port}" if len(sidecars) > 1 else machine, adoption.hosts)
        case = AuditedSidecar(name, survey.now, sidecar, survey.profiles_of(sidecar))
        _adopt_host(adoption, case, survey, target, is_alone=len(sidecars) == 1)
        _adopt_agents(adoption, case)
    adoption.notes += [f"Left out, {each}: {each.obstacle}." for each in survey.unseen]
    adoption.notes += [f"Left out, {each}: {each.silence}." for each in survey.sidecars if not each.address]
    if whole_host and sidecars:
        served = {profile.home for sidecar in sidecars for profile in survey.profiles_of(sidecar)}
        for profile in survey.profiles:
            if profile.home not in served:
                _adopt_other_profile(adoption, next(iter(adoption.hosts)), profile)
    return adoption


def _adopt_host(
    adoption: Adoption, case: AuditedSidecar, survey: Survey, target: str | None, is_alone: bool
) -> None:
    name, sidecar = case.host, case.sidecar
    host: dict[str, Any] = {"ssh": target} if target else {}
    if obstacle := _why_unmanaged(case, survey.login):
        host["managed"] = False
        notes = [f"managed: false, because {obstacle}. fleetmem will check it, and never change it."]
    else:
        notes = [
            f"After `fleetmem apply --prepare` and before `fleetmem apply`, stop {sidecar.supervisor.name} there:"
        ]
        notes += [f"  {command}" for command in sidecar.supervisor.stop]
        notes += sidecar.supervisor.notes_on_added_routes
        if not survey.has_systemd:
            host["supervisor"] = "process"
        if not is_alone:
            host["root"] = f"{HostKeys().root}-{sidecar.port}"
        # An environment with a .env would bring its old settings along, so `apply` builds a clean one.
        if sidecar.python and not sidecar.dotenv:
            host["python"] = sidecar.python
    entry, left_out = sidecar_entry(case, "" if is_alone else f"PORT_{sidecar.port}_")
    adoption.hosts[name] = host | {"port": sidecar.port, "data_dir": sidecar.data_dir, "sidecar": entry}
    faults = [check for check in check_case(case) if check.status is Status.FAIL]
    notes += left_out + [f"The check {c.check} fails: {c.actual} (expected: {c.expected})." for c in faults]
    if case.blindness:
        notes.append(f"Add by hand any agent that has no Hermes profile: {case.blindness}.")
    adoption.notes += [note if note.startswith("  ") else f"{name}: {note}" for note in notes]


def _why_unmanaged(case: AuditedSidecar, login: str) -> str | None:
    settings, sidecar = case.settings, case.sidecar
    cache = sidecar.variables.values.get("MEMORY_CACHE_BACKEND", "sqlite")
    graph = settings.graph_store if settings.mode.value == "ultra" else "kuzu"
    for store in (settings.vector_store, graph, cache):
        if store not in (*StoreKind, "kuzu", "sqlite"):
            return f"fleetmem cannot snapshot a store in {store}"
    if sidecar.stray_stores:
        return f"a snapshot of {sidecar.data_dir} would miss {', '.join(sidecar.stray_stores)}"
    if sidecar.census.error and not settings.store_url:
        return f"its store cannot be read: {sidecar.census.error}"
    if sidecar.owner != login:
        return f"the bank is {sidecar.owner}'s, and the login is {login}: adopt it as {sidecar.owner}"
    return None


def _adopt_agents(adoption: Adoption, case: AuditedSidecar) -> None:
    taken: list[tuple[str, str]] = []

    def add(name: str, user_id: str, agent_id: str, profile: HermesProfile | None = None) -> None:
        if problem := _id_problem(user_id, agent_id, taken):
            adoption.notes.append(f"{case.host}: {name} ({user_id}/{agent_id}) is left out: {problem}")
            return
        taken.append((user_id, agent_id))
        _add_agent(adoption, name, {"host": case.host, "user_id": user_id, "agent_id": agent_id}, profile)

    for profile in case.profiles:
        add(profile.name, profile.user_id or "", profile.agent_id, profile)
    for namespace in sorted(case.namespaces, key=lambda each: each.agent_id == DEFAULT_AGENT):
        user_id, agent_id = namespace.ids
        # Beside a user's real agent, default_agent holds strays, to be moved. Alone, it is the agent.
        is_stray = agent_id == DEFAULT_AGENT and any(user_id == other for other, _ in taken)
        if namespace.ids not in taken and not is_stray:
            add(user_id if agent_id == DEFAULT_AGENT else agent_id, user_id, agent_id)
    if len({user_id for user_id, _ in taken}) < len(taken):
        adoption.hosts[case.host]["shared_user"] = True


def _adopt_other_profile(adoption: Adoption, host: str, profile: HermesProfile) -> None:
    if profile.error or profile.provider in (Provider.HY_MEMORY, Provider.FLEETMEM):
        reason = profile.error or "its sidecar was not found here"
    elif (profile.provider or Provider.NONE) not in list(Provider):
        reason = f"fleetmem does not run the provider {profile.provider}; see `fleetmem migrate`"
    else:
        _add_agent(adoption, profile.name, {"host": host}, profile)
        return
    adoption.notes.append(f"The profile in {profile.home} is left out: {reason}.")


def _add_agent(adoption: Adoption, name: str, agent: dict[str, Any], profile: HermesProfile | None) -> None:
    name = _unused("main" if profile and name == "default" else _as_name(name), adoption.agents)
    if profile:
        limit = {"memory_char_limit": profile.memory_char_limit} if profile.memory_char_limit else {}
        adoption.profiles[name] = {"provider": profile.provider or Provider.NONE.value, **limit}
        agent |= {"profile": name, "home": profile.home}
    adoption.agents[name] = agent


def _id_problem(user_id: str, agent_id: str, taken: list[tuple[str, str]]) -> str | None:
    if (user_id, agent_id) in taken:
        return "another profile has the same ids."
    if user_id == CANARY_USER:
        return "that user id is reserved."
    try:
        TypeAdapter(list[Identifier]).validate_python([user_id, agent_id])
    except ValidationError as error:
        return f"an id is not usable ({error.errors()[0]['msg'].removeprefix('Value error, ')})"
    return None


def _as_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", text).strip("_.-")[:48] or "unnamed"


def _unused(name: str, taken: Container[str]) -> str:
    number, free = 1, name
    while free in taken:
        number += 1
        free = f"{name}-{number}"
    return free
