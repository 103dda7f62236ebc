"""Secrets on the controller itself: variables and files."""

import json
import os
from pathlib import Path

from fleetmem.secrets.reference import Reference, Source, UnreadableError

_LARGEST_FILE = 64 * 1024
_NOT_TEXT = "is not UTF-8 text. Store the secret again, as UTF-8."


def read_local(reference: Reference, base_dir: Path) -> str:
    if reference.source is Source.FILE:
        return read_file(base_dir / os.path.expanduser(reference.place))
    if reference.place not in os.environ:
        raise UnreadableError("the variable is not set. Set it where fleetmem runs.")
    return usable(os.environ[reference.place], "the variable")


def read_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise UnreadableError(f"{path}: {error.strerror}. Put the secret there, for this user.") from None
    if len(content) > _LARGEST_FILE:
        raise UnreadableError(f"{path} is too large to be a secret. Put only the secret in it.")
    try:
        return usable(content.decode(json.detect_encoding(content)), str(path))
    except UnicodeDecodeError:
        raise UnreadableError(f"{path} {_NOT_TEXT}") from None


def usable(value: str, holder: str) -> str:
    """Drop the one line end that editors and `echo` add. Every other byte is the secret's."""
    value = value[:-2] if value.endswith("\r\n") else value.removesuffix("\n")
    if not value.strip():
        raise UnreadableError(f"{holder} is empty. Put the secret in it.")
    if any(character == "\0" or "\ud800" <= character <= "\udfff" for character in value):
        raise UnreadableError(f"{holder} {_NOT_TEXT}")
    return value
