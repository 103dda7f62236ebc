"""Checks that each `token` and `listen` can do what it promises."""

from fleetmem.inventory.document import Document
from fleetmem.inventory.keys import InventoryKeys
from fleetmem.inventory.model import Agent


def check_access(keys: InventoryKeys, agents: dict[str, Agent], document: Document) -> None:
    gateless = {name for name, host in keys.hosts.items() if host.sidecar is None or not host.managed}
    for name in gateless:
        if keys.hosts[name].listen:
            document.report(("hosts", name, "listen"), f"fleetmem runs no gate on {name}. Remove this.")
    holders: dict[tuple[str, str], Agent] = {}
    for agent in agents.values():
        if agent.token is None or agent.host not in keys.hosts:
            continue
        here = ("agents", agent.name, "token")
        # One path names another file on each host.
        place = agent.host if agent.token.startswith("host-file:") else ""
        holder = holders.setdefault((place, agent.token), agent)
        if agent.host in gateless:
            document.report(
                here, f"fleetmem runs no gate on {agent.host}, so nothing would ask for it. Remove it."
            )
        elif holder is not agent:
            line = document.line_of(("agents", holder.name, "token"))
            document.report(
                here,
                f"{holder.name} (line {line}) has the same token, which reaches one agent. Give each its own.",
            )
        elif keys.hosts[agent.host].shared_user and (sharer := _sharer(agent, agents)):
            document.report(
                here,
                f"{sharer.name} has the same user_id, and Hy-Memory mixes the facts of one user, "
                f"so no token could keep them apart. Give {agent.name} its own user_id, or remove the token.",
            )


def _sharer(agent: Agent, agents: dict[str, Agent]) -> Agent | None:
    others = (other for other in agents.values() if other is not agent)
    return next(
        (other for other in others if (other.host, other.user_id) == (agent.host, agent.user_id)), None
    )
