"""The fleet that an operation acts on."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from fleetmem.controller.fleet import Fleet, caught
from fleetmem.daemon.state.folder import StoredHistory
from fleetmem.errors import FleetmemError
from fleetmem.inventory.load import load_inventory
from fleetmem.inventory.model import Host, Inventory, has_node
from fleetmem.protocol.requests import ReplyT, Request

T = TypeVar("T")


class FleetResult(NamedTuple, Generic[T]):
    """What the hosts gave, and the error of each one that failed."""

    found: T
    errors: dict[str, FleetmemError]


class OpenFleet(Fleet):
    """A fleet, with the folder in which the controller keeps its state."""

    def __init__(self, inventory: Inventory, state_folder: Path) -> None:
        super().__init__(inventory, StoredHistory(state_folder))
        self.state_folder = state_folder

    def try_each(self, hosts: Iterable[Host], function: Callable[[Host], T]) -> FleetResult[dict[str, T]]:
        """As `each`, but one host's failure does not stop the others."""
        results = self.each(hosts, caught(function))
        return FleetResult(successes_in(results), errors_in(results))


def open_fleet(inventory_file: Path, state_folder: Path) -> OpenFleet:
    return OpenFleet(load_inventory(inventory_file), state_folder)


def errors_in(results: Mapping[str, object]) -> dict[str, FleetmemError]:
    return {host: result for host, result in results.items() if isinstance(result, FleetmemError)}


def successes_in(results: Mapping[str, T | FleetmemError]) -> dict[str, T]:
    return {host: result for host, result in results.items() if not isinstance(result, FleetmemError)}


def ask_nodes(
    fleet: Fleet, hosts: Sequence[Host], request: Request[ReplyT]
) -> tuple[dict[str, ReplyT], dict[str, str]]:
    """The nodes' replies, and why each other host gave none. A host that was never applied is in neither."""
    from fleetmem.daemon.observe.host_state import HostState, host_state_of

    replies, unanswered = {}, {}
    asked = fleet.each(filter(has_node, hosts), lambda host: fleet.link(host).observe_with(request))
    for name, (seen, found) in asked.items():
        if found is not None:
            replies[name] = found[0]
        elif (state := host_state_of(fleet.inventory.hosts[name], seen)) is not HostState.NOT_APPLIED:
            unanswered[name] = seen.unreachable or f"its node, which keeps the records, is {state}."
    return replies, unanswered
