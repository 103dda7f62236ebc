"""Turns references into secrets: all of them, or an error that names each one that failed."""

import threading
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from fleetmem.protocol.spec import HOST_FILE_PREFIX, NO_KEY
from fleetmem.secrets.local import read_local
from fleetmem.secrets.reference import (
    Reference,
    SecretMissingError,
    Source,
    UnreadableError,
    VaultUnavailableError,
    parse_reference,
)
from fleetmem.secrets.vault_access import VaultAccess

if TYPE_CHECKING:
    from fleetmem.secrets.vault import VaultReader

__all__ = ["SecretMissingError", "SecretResolver", "VaultUnavailableError"]


class SecretResolver:
    """Keep one for as long as its `vault` holds: it remembers the login, and never a secret's value."""

    def __init__(self, vault: VaultAccess | None, base_dir: Path) -> None:
        self._access = vault or VaultAccess()
        self._base_dir = base_dir
        self._reader: VaultReader | None = None
        # One request at a time, so that many hosts make one login attempt and wait out one time-out.
        self._vault_turn = threading.Lock()

    def resolve(self, references: Iterable[str]) -> dict[str, str]:
        """Values by reference. `none` and `host-file:` are not the controller's to read, and are left out."""
        values: dict[str, str] = {}
        reasons: dict[str, str] = {}
        outage: VaultUnavailableError | None = None
        for position, text in enumerate(dict.fromkeys(references), start=1):
            if text == NO_KEY or text.startswith(HOST_FILE_PREFIX):
                continue
            try:
                reference = parse_reference(text)
            except ValueError as error:
                reasons[f"secret {position}"] = str(error)  # the text may be the secret itself
                continue
            try:
                values[text] = self._read(reference)
            except UnreadableError as error:
                reasons[text] = str(error)
            except VaultUnavailableError as error:
                outage = error
        if reasons:  # a known failure outranks not knowing
            raise SecretMissingError(reasons | ({"anything in Vault": str(outage)} if outage else {}))
        if outage:
            raise outage
        return values

    def _read(self, reference: Reference) -> str:
        if reference.source is not Source.VAULT:
            return read_local(reference, self._base_dir)
        with self._vault_turn:
            if self._reader is None:
                from fleetmem.secrets.vault import VaultReader  # hvac is slow to import

                self._reader = VaultReader(self._access, self._base_dir)
            return self._reader.read(reference)
