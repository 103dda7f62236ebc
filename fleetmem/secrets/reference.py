"""The four ways to say where a secret is, and why one could not be had. No message holds a secret."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from fleetmem.errors import CouldNotTellError, FleetmemError


class UnreadableError(Exception):
    """One reference failed. The message is the reason, and leaves out the reference."""


class SecretMissingError(FleetmemError):
    def __init__(self, reasons: Mapping[str, str]) -> None:
        super().__init__("\n".join(f"cannot read {name}: {reason}" for name, reason in reasons.items()))
        self.reasons = dict(reasons)  # by reference


class VaultUnavailableError(CouldNotTellError):
    """Vault is sealed or does not answer, so nothing is known of the secrets in it."""


class Source(StrEnum):
    VAULT = "vault"
    ENV = "env"
    FILE = "file"
    HOST_FILE = "host-file"


FORMS = {
    Source.VAULT: "vault:MOUNT/PATH#KEY",
    Source.ENV: "env:NAME",
    Source.FILE: "file:PATH",
    Source.HOST_FILE: "host-file:PATH",
}


@dataclass(frozen=True)
class Reference:
    source: Source
    place: str  # a path in Vault, a variable's name or a file's path
    key: str = ""  # within a Vault secret


def is_reference(text: str) -> bool:
    return text.startswith(tuple(f"{source}:" for source in Source))


def parse_reference(text: str, sources: tuple[Source, ...] = tuple(Source)) -> Reference:
    """The ValueError never quotes `text`, which may be a secret pasted in the wrong place."""
    forms = " or ".join(FORMS[source] for source in sources)
    if not is_reference(text):
        raise ValueError(f"this is not a reference, and a literal secret is refused. Use {forms}.")
    prefix, _, place = text.partition(":")
    source = Source(prefix)
    if source not in sources:
        raise ValueError(f"a {source}: reference cannot be used here. Use {forms}.")
    if not place or place != place.strip() or not place.isprintable():
        raise ValueError(f"the reference is empty or has stray white space. Write {FORMS[source]}.")
    if source is Source.VAULT:
        return _parse_vault(place)
    if source is Source.ENV and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", place):
        raise ValueError("what follows env: is not a variable's name. Write env:NAME, with no $.")
    if source is Source.HOST_FILE and not place.startswith(("/", "~/")):
        raise ValueError("a path on a host cannot be relative. Start it with / or ~/.")
    return Reference(source, place)


def _parse_vault(place: str) -> Reference:
    path, _, key = place.partition("#")
    if not key:
        raise ValueError("the reference names no key. Write vault:MOUNT/PATH#KEY, with no space before #.")
    segments = path.strip("/").split("/")
    if len(segments) < 2 or {"", ".", ".."} & set(segments):
        raise ValueError("the reference needs a mount and a path in it. Write vault:MOUNT/PATH#KEY.")
    return Reference(Source.VAULT, "/".join(segments), key)
