"""An inventory, with the means to reach its hosts and its secrets."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Protocol, TypeVar

from fleetmem.controller.transport.base import LocalTransport
from fleetmem.controller.transport.link import NodeLink
from fleetmem.controller.transport.ssh import SshTransport
from fleetmem.errors import BadInputError, FleetmemError
from fleetmem.inventory.model import Host, Inventory, has_node
from fleetmem.protocol.observation import LostRoot
from fleetmem.secrets.resolver import SecretResolver

T = TypeVar("T")

_AT_ONCE = 32


def caught(function: Callable[[Host], T]) -> Callable[[Host], T | FleetmemError]:
    """Makes one host's failure its result, so that the others go on."""

    def attempt(host: Host) -> T | FleetmemError:
        try:
            return function(host)
        except FleetmemError as error:
            return error

    return attempt


class ControllerHistory(Protocol):
    """What commands need of the long-running controller's state, which lies in a layer above this one."""

    @property
    def state_folder(self) -> Path: ...

    def has_seen_node(self, host: str) -> bool: ...

    def controller_is_running(self) -> bool: ...

    def record_rollout(self, host: str, started: float, outcome: str, changes: list[str]) -> None: ...


class Fleet:
    def __init__(self, inventory: Inventory, history: ControllerHistory | None = None) -> None:
        self.history = history
        self.inventory = inventory
        self.secrets = SecretResolver(inventory.vault, inventory.path.parent)

    def link(self, host: Host) -> NodeLink:
        return NodeLink(host, SshTransport(host.ssh) if host.ssh else LocalTransport(), self._loss)

    def _loss(self, link: NodeLink) -> LostRoot | None:
        from fleetmem.controller.state.lost_roots import loss_of  # late, since few observations find no node

        return loss_of(link, self.inventory, self.history)

    def nodes(self, limit: Sequence[str] = ()) -> list[Host]:
        """Those of the selected hosts on which fleetmem runs a sidecar."""
        return list(filter(has_node, self.inventory.select(limit)))

    def node_named(self, name: str) -> Host:
        host = self.inventory.hosts.get(name)
        if host is None or not has_node(host):
            names = ", ".join(host.name for host in self.nodes()) or "none"
            raise BadInputError(
                f'"{name}" is not a host on which fleetmem runs a sidecar. Those are: {names}.'
            )
        return host

    def each(
        self, hosts: Iterable[Host], function: Callable[[Host], T], at_once: int = _AT_ONCE
    ) -> dict[str, T]:
        """Results by host name, in the hosts' order."""
        hosts = list(hosts)
        if len(hosts) == 1 or at_once == 1:
            return {host.name: function(host) for host in hosts}
        pool = ThreadPoolExecutor(at_once)
        try:
            return {host.name: result for host, result in zip(hosts, pool.map(function, hosts), strict=True)}
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # after Ctrl-C, start on no further host
