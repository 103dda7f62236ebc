"""Reads an Obsidian vault, here or on a host, for `fleetmem.wiki` to check."""

from pathlib import Path
from typing import TYPE_CHECKING

from fleetmem.controller.transport.base import Transport, remote
from fleetmem.host.hermes import wiki
from fleetmem.wiki.record import RawRecord, records_folder
from fleetmem.wiki.vault import Vault

if TYPE_CHECKING:
    from fleetmem.controller.transport.link import NodeLink

_TIMEOUT = 600.0


def read_vault(transport: Transport, folder: str) -> Vault:
    return Vault.from_reply(remote(transport, wiki.read, _TIMEOUT)(folder))


def open_on_host(link: "NodeLink", folder: str, state_folder: Path) -> tuple[Vault, RawRecord]:
    """With the record that the controller keeps of it, however its path is spelt."""
    found = link.remote(wiki.read, _TIMEOUT)(folder)
    record = RawRecord(records_folder(state_folder), f"{link.host.name}:{found['root']}")
    return Vault.from_reply(found), record
