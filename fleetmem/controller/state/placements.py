"""Where each node and each profile was last applied. Once the inventory points elsewhere, only this knows.

Asking costs no round trip, and imports nothing of Hermes.
"""

import threading
from collections.abc import Collection
from pathlib import Path
from typing import Generic, Literal, TypeVar

from pydantic import ValidationError

from fleetmem.errors import BadInputError, FleetmemError
from fleetmem.host import durable
from fleetmem.inventory.model import Host, Inventory
from fleetmem.protocol.spec import HostSpec
from fleetmem.protocol.wire import Wire

_writing = threading.Lock()
ContentT = TypeVar("ContentT", bound=Wire)


class StateFile(Generic[ContentT]):
    def __init__(self, path: Path, model: type[ContentT]) -> None:
        self._path, self._model = path, model

    def read(self) -> ContentT:
        """The model's defaults, until it is first written."""
        try:
            return self._model.model_validate_json(self._path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return self._model()
        except OSError as error:
            raise FleetmemError(f"cannot read {self._path}: {error.strerror}.") from error
        except ValidationError as error:
            raise BadInputError(
                f"{self._path} is damaged, or from a newer fleetmem. Move it away."
            ) from error

    def write(self, content: ContentT) -> None:
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            durable.write_file(self._path, content.model_dump_json(indent=2))
        except OSError as error:
            raise FleetmemError(f"cannot write {self._path}: {error.strerror}.") from error


class Placement(Wire):
    ssh: str | None
    root: str
    spec: HostSpec
    downed: bool = False  # so it may leave the inventory without a word


class _File(Wire):
    format: Literal[1] = 1
    hosts: dict[str, Placement] = {}


class Placements:
    def __init__(self, state_folder: Path) -> None:
        self._file = StateFile(state_folder / "placements.json", _File)

    def read(self) -> dict[str, Placement]:
        return self._file.read().hosts

    def record(self, placement: Placement) -> None:
        """It replaces the same host under an earlier name, and takes its agents from any other."""
        with _writing:
            before, moved = self.read(), {agent.name for agent in placement.spec.agents}
            hosts = {
                name: _without(other, moved)
                for name, other in before.items()
                if (other.ssh, other.root) != (placement.ssh, placement.root)
            } | {placement.spec.name: placement}
            if hosts != before:
                self._file.write(_File(hosts=hosts))

    def mark_downed(self, names: Collection[str]) -> None:
        with _writing:
            hosts = self.read()
            if downed := {n: hosts[n].model_copy(update={"downed": True}) for n in names if n in hosts}:
                self._file.write(_File(hosts=hosts | downed))


def _without(placement: Placement, agents: set[str]) -> Placement:
    staying = tuple(agent for agent in placement.spec.agents if agent.name not in agents)
    return placement.model_copy(update={"spec": placement.spec.model_copy(update={"agents": staying})})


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
