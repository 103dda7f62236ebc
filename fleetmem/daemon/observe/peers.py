"""Hosts on the same models are each other's yardstick."""

from collections.abc import Mapping

from fleetmem.alerts import write_times
from fleetmem.alerts.history import HostHistory
from fleetmem.alerts.write_times import Usual
from fleetmem.inventory.model import Inventory


class Peers:
    """Each host's own usual write times, to hold the others on the same models against."""

    def __init__(self, inventory: Inventory, histories: Mapping[str, HostHistory]) -> None:
        self._rules = {
            host.name: inventory.policies.alerts.for_host(host.name, host.groups).fast_writes
            for host in inventory.hosts.values()
        }
        self._known = {
            name: (history.times.models_key, write_times.own_usual(history.times, self._rules[name]))
            for name, history in histories.items()
            if name in self._rules
        }

    def of(self, host: str, models_key: str) -> Usual:
        if not self._rules[host].peers:
            return {}
        alike = (usual for name, (key, usual) in self._known.items() if name != host and key == models_key)
        return write_times.peers_usual(alike)
