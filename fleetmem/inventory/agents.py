"""Fills in each agent's defaults, and checks that no two agents get in each other's way."""

import re

from fleetmem.inventory.document import Document
from fleetmem.inventory.keys import AgentKeys, InventoryKeys
from fleetmem.inventory.machines import Login
from fleetmem.inventory.model import Agent
from fleetmem.inventory.problems import quoted, suggestion
from fleetmem.inventory.profile import Provider
from fleetmem.inventory.profile_rules import settle_profiles
from fleetmem.protocol.spec import CANARY_USER

_RESERVED_BY_HERMES = ("default", "hermes", "root", "sudo", "test", "tmp")


def resolve_agents(keys: InventoryKeys, document: Document) -> dict[str, Agent]:
    settle_profiles(keys.profiles, document)
    agents = {name: _with_defaults(name, given, keys.user) for name, given in keys.agents.items()}
    for agent in agents.values():
        _check_references(agent, keys, document)
        _check_home(agent, keys.agents[agent.name], document)
    placed = [agent for agent in agents.values() if agent.host in keys.hosts]
    _check_namespaces(placed, keys, document)
    _check_homes_differ(placed, keys, document)
    return agents


def _with_defaults(name: str, given: AgentKeys, user: str) -> Agent:
    return Agent(
        name=name,
        host=given.host,
        user_id=given.user_id or f"{user}-{name}",
        agent_id=given.agent_id or name,
        profile=given.profile,
        home=given.home or (f"~/.hermes/profiles/{name}" if given.profile else None),
        wait_for_store=given.wait_for_store,
        token=given.token,
    )


def _check_references(agent: Agent, keys: InventoryKeys, document: Document) -> None:
    here = ("agents", agent.name)
    for key, name, known in (("host", agent.host, keys.hosts), ("profile", agent.profile, keys.profiles)):
        if name is not None and name not in known and not document.doubts((f"{key}s", name)):
            remedy = suggestion(name, known, when_none=f"Add it under {key}s.")
            document.reject((*here, key), f"{quoted(name)} is not one of the {key}s. {remedy}")
    host, profile = keys.hosts.get(agent.host), keys.profiles.get(agent.profile or "")
    if document.doubts((*here, "profile"), ("profiles", agent.profile or "", "provider")):
        return
    if host and host.sidecar is None and (profile is None or profile.provider.uses_gate):
        document.report(
            (*here, "host"),
            f"{agent.host} has no sidecar to keep this agent's memories. "
            "Choose another host, or a profile with another provider.",
        )
    if agent.token and profile and profile.provider is Provider.HY_MEMORY:
        document.report(
            (*here, "token"),
            "the provider hy-memory can send a token only in its URL, which it writes to Hermes's log. "
            f"Set `provider: fleetmem` in the profile {agent.profile}; it keeps the same memories.",
        )


def _check_home(agent: Agent, given: AgentKeys, document: Document) -> None:
    here = ("agents", agent.name)
    if document.doubts((*here, "profile"), (*here, "home")):
        return
    if given.client and given.profile:
        document.reject(
            (*here, "client"), "the profile's provider is this agent's client. Remove one of them."
        )
    if given.home and not given.profile:
        document.reject((*here, "home"), "only an agent with a profile has a home. Add one, or remove this.")
    is_profile_name = re.fullmatch(r"[a-z0-9_-]+", agent.name) and agent.name not in _RESERVED_BY_HERMES
    if given.profile and not given.home and not is_profile_name:
        document.report(
            here,
            f"Hermes refuses this as a profile's name. Use lower case, no dots and none of "
            f"{', '.join(_RESERVED_BY_HERMES)}; or give the agent a home.",
        )


def _check_namespaces(agents: list[Agent], keys: InventoryKeys, document: Document) -> None:
    namespaces: dict[tuple[str, str, str], Agent] = {}
    users: dict[tuple[str, str], Agent] = {}
    for agent in agents:
        here, host = ("agents", agent.name), keys.hosts[agent.host]
        if document.doubts((*here, "user_id"), (*here, "agent_id")):
            continue
        twin = namespaces.setdefault((agent.host, agent.user_id, agent.agent_id), agent)
        sharer = users.setdefault((agent.host, agent.user_id), agent)
        may_share = host.shared_user or host.sidecar is None
        if agent.user_id == CANARY_USER:
            message = f"{CANARY_USER} is reserved for `verify --deep`. Choose another user_id."
            document.report((*here, "user_id"), message)
        elif twin is not agent:
            document.report(
                (*here, "agent_id"),
                f"{_cite(twin, document)} has the same user_id and agent_id on {agent.host}, "
                "so the two would have one memory. Give each its own ids.",
            )
        elif sharer is not agent and not (may_share or document.doubts(("hosts", agent.host, "shared_user"))):
            document.report(
                (*here, "user_id"),
                f"{_cite(sharer, document)} has the same user_id, so one's writes could replace the other's "
                f"facts. Give each its own, or set `shared_user: true` on {agent.host}.",
            )


def _check_homes_differ(agents: list[Agent], keys: InventoryKeys, document: Document) -> None:
    homes: dict[tuple[str, str], Agent] = {}
    for agent in agents:
        if agent.home is None or document.doubts(("hosts", agent.host, "ssh")):
            continue
        login = Login.of(keys.hosts[agent.host])
        owner = homes.setdefault((login.machine, login.folder(agent.home)), agent)
        if owner is not agent:
            message = f"{_cite(owner, document)} has the same home on that machine. Give each its own."
            document.reject(("agents", agent.name, "home"), message)


def _cite(agent: Agent, document: Document) -> str:
    return f"{agent.name} (line {document.line_of(('agents', agent.name))})"
