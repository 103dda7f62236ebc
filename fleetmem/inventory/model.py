"""The inventory as commands use it: checked, merged, and with every default filled in."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from fnmatch import fnmatchcase
from pathlib import Path

from fleetmem.errors import BadInputError
from fleetmem.inventory.alert_policy import Thresholds
from fleetmem.inventory.console import ConsoleKeys
from fleetmem.inventory.policies import Policies
from fleetmem.inventory.problems import suggestion
from fleetmem.inventory.profile import Profile
from fleetmem.protocol.spec import HostSpec
from fleetmem.secrets.vault_access import VaultAccess


class SupervisorKind(StrEnum):
    SYSTEMD = "systemd"
    PROCESS = "process"


@dataclass(frozen=True)
class Host:
    name: str
    ssh: str | None  # None for this machine
    groups: tuple[str, ...]
    supervisor: SupervisorKind
    root: str  # absolute, or starting with ~
    port: int
    managed: bool
    spec: HostSpec | None  # None for `sidecar: none`


@dataclass(frozen=True)
class Agent:
    name: str
    host: str
    user_id: str
    agent_id: str
    profile: str | None  # a key of Inventory.profiles
    home: str | None  # None without a profile
    wait_for_store: bool
    token: str | None = None  # a reference, never the token


@dataclass(frozen=True)
class Inventory:
    path: Path  # absolute
    user: str
    vault: VaultAccess
    notify: tuple[str, ...]  # Apprise URLs, or secret references to them
    policies: Policies
    profiles: dict[str, Profile]
    agents: dict[str, Agent]
    hosts: dict[str, Host]
    console: ConsoleKeys = field(default_factory=ConsoleKeys)

    def select(self, limit: Sequence[str]) -> list[Host]:
        """The hosts that `--limit` picks, in the inventory's order."""
        if not limit:
            return list(self.hosts.values())
        terms = [term.strip() for option in limit for term in option.split(",") if term.strip()]
        # `--limit "$UNSET"` must not come to mean the whole fleet.
        picked = {name for term in terms or [""] for name in self._matching(term)}
        return [host for host in self.hosts.values() if host.name in picked]

    def thresholds(self, host: Host) -> Thresholds:
        return self.policies.alerts.for_host(host.name, host.groups)

    def _matching(self, term: str) -> list[str]:
        labels = {host.name: (host.name, *host.groups) for host in self.hosts.values()}
        names = [name for name, own in labels.items() if any(fnmatchcase(label, term) for label in own)]
        if not names:
            known = dict.fromkeys(label for own in labels.values() for label in own)
            raise BadInputError(f'"{term}" matches no host or group. {suggestion(term, known)}')
        return names


def has_node(host: Host) -> bool:
    return host.managed and host.spec is not None
