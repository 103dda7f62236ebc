"""Remembers the AppRole logins that Vault refused, across commands, since five failures lock the role."""

import hashlib
import time
from pathlib import Path

import platformdirs

# Vault starts its count again after 15 minutes without a failure, and ends a lockout after as long.
PAUSE_MINUTES = 16


class RefusedLogins:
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
