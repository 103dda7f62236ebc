"""Reads secrets from Vault's KV engines, with a token that may do nothing but read them."""

from pathlib import Path
from typing import Any

from hvac.exceptions import InvalidPath

from fleetmem.secrets.local import usable
from fleetmem.secrets.reference import Reference, UnreadableError
from fleetmem.secrets.vault_access import VaultAccess
from fleetmem.secrets.vault_connection import REFUSALS, VaultConnection
from fleetmem.secrets.vault_login import VaultLogin


class _DeniedError(Exception):
    """Holds the path that was refused."""


class _AbsentError(UnreadableError):
    pass


class VaultReader:
    """Not thread-safe."""

    def __init__(self, access: VaultAccess, base_dir: Path) -> None:
        self._connection = VaultConnection(access)
        self._login = VaultLogin(self._connection, access, base_dir)

    def read(self, reference: Reference) -> str:
        try:
            secret = self._secret_with_live_token(reference.place)
        except _DeniedError as denied:
            if not self._login.is_alive():
                raise UnreadableError("Vault's token is wrong or has expired. Give a new one.") from None
            raise UnreadableError(
                f"Vault denied {denied}. Check the mount's name, and that the token's policy may read it."
            ) from None
        self._login.renew_if_due()
        return _value(secret, reference.key)

    def _secret_with_live_token(self, path: str) -> dict[str, Any]:
        try:
            return self._secret(path)
        except _DeniedError:
            if not self._login.replace_dead_token():
                raise
        return self._secret(path)

    def _secret(self, path: str) -> dict[str, Any]:
        token = self._login.token()
        try:
            # Unlike sys/mounts, this is open to any token that may use the mount.
            mount = self._connection.request("get", f"sys/internal/ui/mounts/{path}", token).get("data")
        except REFUSALS:
            raise _DeniedError(path) from None
        if not mount or mount.get("type") not in ("kv", "generic"):
            raise UnreadableError(f"{path} is not in a KV engine. Check the mount's name.")
        if (mount.get("options") or {}).get("version") != "2":
            return self._get(path, token)
        inside = path.removeprefix(mount["path"])
        try:
            return self._get(f"{mount['path']}data/{inside}", token).get("data") or {}
        except (_DeniedError, _AbsentError):
            if not inside.startswith("data/"):
                raise
        return self._get(path, token).get("data") or {}  # written as the API and policies spell it

    def _get(self, path: str, token: str) -> dict[str, Any]:
        try:
            return self._connection.request("get", path, token).get("data") or {}
        except InvalidPath as error:
            version = ((error.json or {}).get("data") or {}).get("metadata")
            if version:
                fate = "destroyed" if version.get("destroyed") else "deleted"
                raise UnreadableError(f"the latest version of {path} is {fate}. Write a new one.") from None
            raise _AbsentError(f"Vault has nothing at {path}. Check the path, or write it.") from None
        except REFUSALS:
            raise _DeniedError(path) from None


def _value(secret: dict[str, Any], key: str) -> str:
    if key not in secret:
        raise UnreadableError(f"the secret exists, but its keys are: {', '.join(sorted(secret)) or 'none'}.")
    value = secret[key]
    if value is None:
        raise UnreadableError("the key is null. Put the secret in it.")
    if type(value) not in (str, int):
        raise UnreadableError("the key does not hold text. Store the secret as a string.")
    return usable(str(value), "the key")
