"""Checks that each `spend_limit` can be enforced, and finds the zone in which its day begins."""

from zoneinfo import ZoneInfo

from fleetmem.inventory.document import Document
from fleetmem.inventory.keys import InventoryKeys
from fleetmem.inventory.policies import DigestPolicy
from fleetmem.inventory.problems import KeyPath
from fleetmem.protocol.spec import Mode, SidecarSpec


def limits_on(host: str, keys: InventoryKeys) -> list[KeyPath]:
    """The keys that limit this host, or an agent on it."""
    own: list[KeyPath] = [("hosts", host, "spend_limit")] if keys.hosts[host].spend_limit else []
    agents = (name for name, agent in keys.agents.items() if agent.host == host and agent.spend_limit)
    return own + [("agents", name, "spend_limit") for name in agents]


def check_limits(host: str, keys: InventoryKeys, sidecar: SidecarSpec | None, document: Document) -> None:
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
        for path in limits_on(host, keys):
            document.report(path, problem)


def limit_timezone(host: str, keys: InventoryKeys, digest: DigestPolicy, document: Document) -> str | None:
    """The zone of the host's digest schedule, by a name that the host can look up. None without a limit."""
    if not (limits := limits_on(host, keys)):
        return None
    try:
        return ZoneInfo(str(digest.for_host(host, keys.hosts[host].groups).zone)).key
    except (LookupError, ValueError):
        message = "this machine's time zone has no name. Set timezone in policies/digest.yaml."
        document.report(limits[0], message)
        return None
