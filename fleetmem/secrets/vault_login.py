"""Keeps a Vault token: finds it or logs in for it, renews it, and replaces it when it dies."""

import hashlib
import math
import os
import time
from pathlib import Path
from typing import Any

import platformdirs

from fleetmem.secrets import vault_access
from fleetmem.secrets.local import read_file, read_local
from fleetmem.secrets.reference import Source, UnreadableError, parse_reference
from fleetmem.secrets.vault_access import AppRole, VaultAccess
from fleetmem.secrets.vault_connection import REFUSALS, VaultConnection

# Vault starts its count again after 15 minutes without a failure, and ends a lockout after as long.
PAUSE_MINUTES = 16


class RefusedLogins:
    """Remembers the AppRole logins that Vault refused, across commands, since five failures lock the role."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._refused_at: dict[Path, float] = {}

    def mark_of(self, mount: str, role_id: str, secret_id: str) -> Path:
        """An empty file. Its name tells a new secret_id from the old one, and is too short to give either away."""
        digest = hashlib.sha256(f"{self._address}\0{mount}\0{role_id}\0{secret_id}".encode()).hexdigest()
        return platformdirs.user_cache_path("fleetmem") / f"refused-login-{digest[:5]}"

    def is_recent(self, mark: Path) -> bool:
        try:
            at = mark.stat().st_mtime
        except OSError:
            at = self._refused_at.get(mark, 0.0)
        return abs(time.time() - at) < PAUSE_MINUTES * 60

    def note(self, mark: Path) -> None:
        try:
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch(mode=0o600)
        except OSError:  # `advice` says that other commands will not know
            self._refused_at[mark] = time.time()

    def advice(self, mark: Path) -> str:
        pause = f"Since five failures lock the role, these are not tried again for {PAUSE_MINUTES} minutes"
        if mark in self._refused_at:
            return f"{pause}, but other commands will try them: {mark.parent} cannot be written."
        return f"{pause}, unless you remove {mark}."


class VaultLogin:
    def __init__(self, connection: VaultConnection, access: VaultAccess, base_dir: Path) -> None:
        self._connection = connection
        self._access = access
        self._base_dir = base_dir
        self._token: str | None = None
        self._renew_at = math.inf
        self._refused = RefusedLogins(connection.address)

    def token(self) -> str:
        if self._access.approle is None:
            given = self._given_token()  # read every time, since Vault Agent rewrites its file
            if given != self._token:
                self._token, self._renew_at = given, 0.0  # its lease is unknown until it is renewed
            return given
        return self._token or self._log_in(self._access.approle)

    def renew_if_due(self) -> None:
        """After a read, so that a token with few uses spends them on secrets first."""
        if time.monotonic() < self._renew_at:
            return
        try:
            lease = self._connection.request("post", "auth/token/renew-self", self._token).get("auth") or {}
        except REFUSALS:
            lease = {}  # not renewable, or dead; the next read tells which
        self._renew_halfway(lease.get("lease_duration", 0))

    def replace_dead_token(self) -> bool:
        """After a refusal: whether the token was to blame, and there is now a new one."""
        if self._access.approle is None or self.is_alive():
            return False
        self._token = None
        self._log_in(self._access.approle)
        return True

    def is_alive(self) -> bool:
        # Any valid token may list the mounts that it can see; lookup-self needs the default policy.
        try:
            self._connection.request("get", "auth/token/lookup-self", self._token)
        except REFUSALS as refusal:
            return "invalid token" not in str(refusal) and self._sees_mounts()
        return True

    def _sees_mounts(self) -> bool:
        try:
            reply = self._connection.request("get", "sys/internal/ui/mounts", self._token)
        except REFUSALS:
            return False
        return bool((reply.get("data") or {}).get("secret"))

    def _given_token(self) -> str:
        token_file = Path.home() / ".vault-token"
        if self._access.token is not None:
            token = self._credential("token", self._access.token)
        elif vault_access.value("TOKEN"):
            token = vault_access.value("TOKEN")
        elif os.path.exists(token_file):
            token = read_file(token_file).strip()
        else:
            raise UnreadableError("there is no Vault token. Set VAULT_TOKEN, vault.token or vault.approle.")
        if not (token.isascii() and token.isprintable()):
            raise UnreadableError("the Vault token has a line break or other stray character. Set it again.")
        return token

    def _credential(self, name: str, reference: str) -> str:
        try:
            return read_local(parse_reference(reference, (Source.ENV, Source.FILE)), self._base_dir).strip()
        except UnreadableError as error:
            raise UnreadableError(f"Vault's {name} is to come from {reference}, but {error}") from None

    def _log_in(self, role: AppRole) -> str:
        role_id = self._credential("role_id", role.role_id)
        secret_id = self._credential("secret_id", role.secret_id)
        mark = self._refused.mark_of(role.mount, role_id, secret_id)
        if not self._refused.is_recent(mark):
            try:
                body = {"role_id": role_id, "secret_id": secret_id}
                reply = self._connection.request("post", f"auth/{role.mount}/login", None, body)
            except REFUSALS:
                self._refused.note(mark)
            else:
                return self._take(reply.get("auth") or {}, role)
        raise UnreadableError(
            f"Vault refused the AppRole login at auth/{role.mount}. Check {role.role_id}, and put a new, "
            f"unwrapped secret_id in {role.secret_id}. {self._refused.advice(mark)}"
        )

    def _take(self, lease: dict[str, Any], role: AppRole) -> str:
        if not lease.get("client_token"):
            raise UnreadableError(
                f"the login at auth/{role.mount} gave no token. Exempt the role from MFA and response wrapping."
            )
        self._token = token = str(lease["client_token"])
        self._renew_halfway(lease["lease_duration"])
        return token

    def _renew_halfway(self, lease_seconds: float) -> None:
        self._renew_at = time.monotonic() + lease_seconds / 2 if lease_seconds else math.inf
