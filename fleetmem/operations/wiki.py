"""Check the health of an Obsidian vault that agents keep, and agree to changes of its raw sources."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from fleetmem.controller.transport.base import LocalTransport
from fleetmem.controller.wikis import open_on_host, read_vault
from fleetmem.errors import BadInputError, FleetmemError
from fleetmem.operations.events import Listener, stage
from fleetmem.wiki.check import WikiReport, accept_changes, check_vault
from fleetmem.wiki.judge import STALE_DAYS as STALE_DAYS
from fleetmem.wiki.record import RawRecord, records_folder
from fleetmem.wiki.vault import Vault

if TYPE_CHECKING:
    from fleetmem.operations.fleet import OpenFleet


@dataclass(frozen=True)
class LocalWiki:
    """A vault on this machine, which needs no inventory."""

    folder: Path
    state_dir: Path | None  # None for the user's own

    def read(self) -> tuple[Vault, RawRecord]:
        root, records = self.folder.expanduser().resolve(), records_folder(self.state_dir).resolve()
        try:
            vault = read_vault(LocalTransport(), str(root))
        except FleetmemError as error:
            raise BadInputError(str(error)) from error
        if records.is_relative_to(root):
            raise BadInputError(
                f"{records} is inside the vault, where agents write. Give another --state-dir."
            )
        return vault, RawRecord(records, str(root))


@dataclass(frozen=True)
class WikiOnHost:
    folder: Path
    fleet: "OpenFleet"
    host: str

    def read(self) -> tuple[Vault, RawRecord]:
        hosts = self.fleet.inventory.hosts
        if self.host not in hosts:
            raise BadInputError(f'"{self.host}" is not a host. Those are: {", ".join(hosts)}.')
        return open_on_host(self.fleet.link(hosts[self.host]), str(self.folder), self.fleet.state_folder)


def check(wiki: LocalWiki | WikiOnHost, listener: Listener, *, stale_days: int = STALE_DAYS) -> WikiReport:
    with stage(listener, "the wiki's pages to be read"):
        return check_vault(*wiki.read(), datetime.now().astimezone().date(), stale_days)


def accept(wiki: LocalWiki | WikiOnHost, sources: Sequence[str] = ()) -> list[str]:
    """Returns the raw sources that were accepted: those named, or else all that have changed."""
    return accept_changes(*wiki.read(), sources)
