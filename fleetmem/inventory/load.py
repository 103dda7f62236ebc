"""Reads an inventory and its policies, and reports all their problems at once."""

import os
from pathlib import Path
from zoneinfo import ZoneInfo

from fleetmem.inventory.access import check_access
from fleetmem.inventory.agents import resolve_agents
from fleetmem.inventory.document import Document, read_document
from fleetmem.inventory.keys import FORMAT, InventoryKeys, VaultKeys
from fleetmem.inventory.machines import check_machines, check_store_servers, data_dir_of
from fleetmem.inventory.model import Agent, Host, Inventory
from fleetmem.inventory.policies import DigestPolicy, Policies, load_policies
from fleetmem.inventory.problems import InvalidFilesError, KeyPath, Problem
from fleetmem.inventory.replica import replica_spec
from fleetmem.inventory.sidecar import sidecar_spec
from fleetmem.inventory.sidecar_env import env_advice
from fleetmem.inventory.validation import NO_VALUE, read_as
from fleetmem.protocol.spec import AgentSpec, HostSpec, Mode, Retention, SidecarSpec
from fleetmem.secrets.vault_access import AppRole, VaultAccess

_STAND_INS = {"version": FORMAT, "user": "USER", "hosts": {}}


def load_inventory(path: Path) -> Inventory:
    """Raises InvalidFilesError, a BadInputError. It reads no secret and reaches no host."""
    if not os.path.lexists(path):
        message = "there is no such inventory. Write one with `fleetmem init`, or name yours with -i."
        raise InvalidFilesError([Problem(str(path), None, None, message)])
    try:
        document = read_document(path)
        keys = _read_keys(document, path.absolute().parent)
    except InvalidFilesError as error:
        raise InvalidFilesError(error.problems + _policies(path, None)[1]) from None
    policies, policy_problems = _policies(path, _labels(keys, document))
    vault = _vault_access(keys.vault, document)
    agents = resolve_agents(keys, document)
    hosts = {name: _host(name, keys, agents, policies, document) for name in keys.hosts}
    check_machines(keys, document)
    check_store_servers(keys, {name: h.spec.sidecar for name, h in hosts.items() if h.spec}, document)
    check_access(keys, agents, document)
    if document.problems or policy_problems:
        raise InvalidFilesError(document.problems + policy_problems)
    return Inventory(
        path.absolute(), keys.user, vault, keys.notify, policies, keys.profiles, agents, hosts, keys.console
    )


def _policies(inventory: Path, labels: list[str] | None) -> tuple[Policies, list[Problem]]:
    try:
        return load_policies(inventory.parent, labels), []
    except InvalidFilesError as error:
        return Policies(), error.problems


def _labels(keys: InventoryKeys, document: Document) -> list[str] | None:
    """The names of hosts and groups, or None if a problem may have hidden one."""
    if any(path[:1] == ("hosts",) for path in document.doubted):
        return None
    return list(dict.fromkeys(label for name, host in keys.hosts.items() for label in (name, *host.groups)))


def _read_keys(document: Document, base_dir: Path) -> InventoryKeys:
    if not document.data and not document.problems:
        document.report((), "the file is empty. Remove it, and write a starter with `fleetmem init`.")
        raise InvalidFilesError(document.problems)
    if "hosts" in document.data and not document.data["hosts"]:
        document.reject(("hosts",), "lists no host. Indent at least one below it, such as `here: {}`.")
    keys = read_as(InventoryKeys, document.data, document, base_dir, _STAND_INS)
    for path in document.blanks:
        # A half-typed `ssh:` must not come to mean this machine. A bare name is a whole host or profile.
        if not (len(path) == 2 and path[0] in ("hosts", "profiles")):
            document.reject(path, NO_VALUE)
    if keys is None:
        raise InvalidFilesError(document.problems)
    return keys


def _vault_access(keys: VaultKeys, document: Document) -> VaultAccess:
    if keys.token and keys.approle:
        document.report(("vault", "token"), "there is also an approle. Keep one way to log in.")
    role = keys.approle
    return VaultAccess(
        address=keys.address,
        token=keys.token,
        approle=AppRole(role.role_id, role.secret_id, role.mount.strip("/")) if role else None,
        ca_file=keys.ca_file,
        namespace=keys.namespace,
    )


def _host(
    name: str, keys: InventoryKeys, agents: dict[str, Agent], policies: Policies, document: Document
) -> Host:
    host = keys.hosts[name]
    sidecar = sidecar_spec(keys, name, document)
    _check_limits(name, keys, sidecar, document)
    spec, keep = None, Retention(**policies.backup.keep.model_dump())
    if sidecar is not None:
        spec = HostSpec(
            name=name,
            port=host.port,
            data_dir=data_dir_of(host),
            python=host.python,
            shared_user=host.shared_user,
            sidecar=sidecar,
            agents=tuple(_agent_spec(agent, keys) for agent in agents.values() if agent.host == name),
            spend_limit=host.spend_limit,
            timezone=_limit_timezone(name, keys, policies.digest, document),
            listen=host.listen,
            replica=replica_spec(keys.replica, host.replica, name, host.root, keep, document)
            if host.managed
            else None,
        )
    if (host.sidecar is None or not host.managed) and host.replica and host.replica.model_fields_set:
        document.report(
            ("hosts", name, "replica"), f"fleetmem runs no node on {name} to write it. Remove this."
        )
    return Host(name, host.ssh, host.groups, host.supervisor, host.root, host.port, host.managed, spec)


def _agent_spec(agent: Agent, keys: InventoryKeys) -> AgentSpec:
    return AgentSpec(
        name=agent.name,
        user_id=agent.user_id,
        agent_id=agent.agent_id,
        wait_for_store=agent.wait_for_store,
        spend_limit=keys.agents[agent.name].spend_limit,
        token=agent.token,
        client=keys.agents[agent.name].client,
    )


def _limits_on(host: str, keys: InventoryKeys) -> list[KeyPath]:
    """The keys that limit this host, or an agent on it."""
    own: list[KeyPath] = [("hosts", host, "spend_limit")] if keys.hosts[host].spend_limit else []
    agents = (name for name, agent in keys.agents.items() if agent.host == host and agent.spend_limit)
    return own + [("agents", name, "spend_limit") for name in agents]


def _check_limits(host: str, keys: InventoryKeys, sidecar: SidecarSpec | None, document: Document) -> None:
    """Each `spend_limit` must be one that can be enforced."""
    problem = None
    if keys.hosts[host].sidecar is None or not keys.hosts[host].managed:
        problem = f"fleetmem runs no sidecar on {host}, so nothing there could enforce a limit. Remove it."
    elif sidecar:
        lite = sidecar.mode is Mode.LITE  # it calls no llm
        model, price = ("embedder", sidecar.embedder.price) if lite else ("llm", sidecar.llm.price)
        key = ("sidecar", model, "price")
        if price is None and not document.doubts(key, ("hosts", host, *key)):
            problem = f"there is no price to count by on {host}. Add {'.'.join(key)}."
    if problem:
        for path in _limits_on(host, keys):
            document.report(path, problem)


def _limit_timezone(host: str, keys: InventoryKeys, digest: DigestPolicy, document: Document) -> str | None:
    """The zone of the host's digest schedule, by a name that the host can look up. None without a limit."""
    if not (limits := _limits_on(host, keys)):
        return None
    try:
        return ZoneInfo(str(digest.for_host(host, keys.hosts[host].groups).zone)).key
    except (LookupError, ValueError):
        message = "this machine's time zone has no name. Set timezone in policies/digest.yaml."
        document.report(limits[0], message)
        return None


def warnings_for(inventory: Inventory) -> list[str]:
    """What a valid inventory may still get wrong. `validate` warns of it, and it stops no command."""
    files = {"vault.ca_file": inventory.vault.ca_file}
    files |= {f"profiles.{name}.soul": profile.soul for name, profile in inventory.profiles.items()}
    warnings = [
        f"{key}: there is no file {path}. Create it, or correct the path."
        for key, path in files.items()
        if path is not None and not os.path.isfile(path)
    ]
    names = {name for host in inventory.hosts.values() if host.spec for name in host.spec.sidecar.env}
    warnings += [
        f"sidecar.env.{name}: has no effect. {advice}"
        for name in sorted(names)
        if (advice := env_advice(name))
    ]
    warnings += [
        f"hosts.{host.name}.listen: no agent there has a token, so every request is refused. Give one a token."
        for host in inventory.hosts.values()
        if host.spec and host.spec.listen and not host.spec.token_references
    ]
    if not inventory.notify:
        warnings.append("notify: no destination is given, so alerts are sent to nobody. Add one.")
    return warnings
