"""Which secrets each host may be given.

A host says which references it was applied with. Believed blindly, one that had been broken into could name
any secret that the controller can read.
"""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Literal

from fleetmem.controller.state.placements import StateFile, declares_profiles
from fleetmem.errors import FleetmemError
from fleetmem.inventory.model import Host, Inventory
from fleetmem.protocol.wire import Wire


class NotGrantedError(FleetmemError):
    pass


class _File(Wire):
    format: Literal[1] = 1
    hosts: dict[str, frozenset[str]] = {}


def named_for(inventory: Inventory, host: Host) -> set[str]:
    named = set(host.spec.injected_references if host.spec else ())
    if declares_profiles(inventory, host):
        from fleetmem.hermes.wanted import wanted_profiles

        named.update(
            reference for spec in wanted_profiles(inventory, host) for reference in spec.secrets.values()
        )
    return named


class Grants:
    """What the inventory names for a host now, and what it named at that host's last `apply`."""

    def __init__(self, inventory: Inventory, state_folder: Path) -> None:
        self._inventory = inventory
        self._file = StateFile(state_folder / "grants.json", _File)

    def require(self, host: Host, references: Iterable[str]) -> None:
        unnamed = set(references) - named_for(self._inventory, host)
        if unnamed and (refused := unnamed - self._file.read().hosts.get(host.name, frozenset())):
            raise NotGrantedError(
                f"the host asks for {', '.join(sorted(refused))}, which the inventory does not give it. "
                f"If you have changed its keys: fleetmem apply --limit {host.name}"
            )

    def record(self, hosts: Iterable[Host], unfinished: Collection[str]) -> None:
        """A host whose `apply` did not finish may still be on its old keys, so it keeps those too."""
        before = self._file.read().hosts
        after = dict(before)
        for host in hosts:
            kept = before.get(host.name, frozenset()) if host.name in unfinished else frozenset()
            after[host.name] = kept | named_for(self._inventory, host)
        if after != before:
            self._file.write(_File(hosts=after))
