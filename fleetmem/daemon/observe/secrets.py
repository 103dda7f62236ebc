"""Reads each secret once a pass, so that a Vault that hangs delays no pass."""

import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from functools import partial

from fleetmem.alerts.notifiers import UndeliveredError
from fleetmem.background import described, in_background
from fleetmem.errors import CouldNotTellError
from fleetmem.secrets.reference import is_reference
from fleetmem.secrets.resolver import VaultUnavailableError

Resolve = Callable[[Iterable[str]], dict[str, str]]
_TIMEOUT = 1.0  # after this, the previous reading stands in
_FIRST_TIMEOUT = 60.0
_SHORTEST_HIDDEN = 6  # hiding a shorter one would mangle ordinary words


@dataclass(frozen=True)
class FetchedSecrets:
    """What could be had of some secrets."""

    values: dict[str, str] = field(default_factory=dict, repr=False)
    problem: str | None = None
    vault_outage: str | None = None

    @property
    def is_whole(self) -> bool:
        """A host with any secret missing is not touched."""
        return bool(self.values) and self.problem is None


class SecretCache:
    def __init__(self, resolve: Resolve) -> None:
        self.resolve = resolve
        self._lock = threading.Lock()
        self._reads: dict[str, Future[None]] = {}
        self._latest: dict[str, FetchedSecrets] = {}
        self._last_good: dict[str, str] = {}

    def begin_pass(self) -> None:
        with self._lock:
            self._reads = {reference: read for reference, read in self._reads.items() if not read.done()}

    def fetch(self, references: Sequence[str]) -> FetchedSecrets:
        with self._lock:
            for reference in set(references) - set(self._reads):
                self._reads[reference] = in_background("secret", partial(self._read, reference))
            reads = [self._reads[reference] for reference in references]
        wait(reads, _TIMEOUT if self._latest.keys() >= set(references) else _FIRST_TIMEOUT)
        slow = FetchedSecrets(problem=f"no answer within {_FIRST_TIMEOUT:.0f} s for {', '.join(references)}")
        parts = [self._latest.get(reference, slow) for reference in references]
        return FetchedSecrets(
            {reference: value for part in parts for reference, value in part.values.items()},
            "; ".join(dict.fromkeys(part.problem for part in parts if part.problem)) or None,
            next((part.vault_outage for part in parts if part.vault_outage), None),
        )

    def url(self, given: str) -> str:
        """The last good value stands in, since the news that Vault is sealed has to go somewhere."""
        try:
            return self.last_good(given) if is_reference(given) else given
        except CouldNotTellError as error:
            raise UndeliveredError(str(error)) from None

    def last_good(self, reference: str) -> str:
        problem = self.fetch([reference]).problem
        if reference not in self._last_good:
            raise CouldNotTellError(problem)
        return self._last_good[reference].strip()

    def hide(self, text: str) -> str:
        for secret in list(self._last_good.values()):
            if len(secret) >= _SHORTEST_HIDDEN:
                text = text.replace(secret, "[secret]")
        return text

    def _read(self, reference: str) -> None:
        try:
            values = self.resolve([reference])
        except VaultUnavailableError as error:
            self._latest[reference] = FetchedSecrets(problem=str(error), vault_outage=str(error))
        except Exception as error:  # noqa: BLE001 - it becomes the evidence of secrets_missing
            self._latest[reference] = FetchedSecrets(problem=described(error))
        else:
            self._last_good.update(values)
            self._latest[reference] = FetchedSecrets(values)
