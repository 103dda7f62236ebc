"""Which hosts have Hermes profiles to look after. Asking costs no round trip, and imports nothing of Hermes."""

from pathlib import Path

from fleetmem.inventory.model import Host, Inventory


def declares_profiles(inventory: Inventory, host: Host) -> bool:
    return host.managed and any(
        agent.profile and agent.host == host.name for agent in inventory.agents.values()
    )


class ProfiledHosts:
    """Remembers where profiles were applied, since the inventory forgets once a host's last one is removed."""

    def __init__(self, state_folder: Path) -> None:
        self._folder = state_folder / "profiled-hosts"

    def includes(self, inventory: Inventory, host: Host) -> bool:
        return declares_profiles(inventory, host) or (host.managed and (self._folder / host.name).exists())

    def record(self, host: Host, has_profiles: bool) -> None:
        if has_profiles:
            self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._folder.mkdir(exist_ok=True)
            (self._folder / host.name).touch()
        else:
            (self._folder / host.name).unlink(missing_ok=True)
