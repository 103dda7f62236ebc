"""How to reach Vault. What is None here comes from its variables, which OpenBao has with BAO in place of VAULT."""

import os
from dataclasses import dataclass
from pathlib import Path

SETTINGS = ("ADDR", "NAMESPACE", "SKIP_VERIFY", "CLIENT_TIMEOUT")
PATHS = ("CACERT", "CAPATH", "CLIENT_CERT", "CLIENT_KEY")


@dataclass(frozen=True)
class AppRole:
    role_id: str  # a reference
    secret_id: str  # a reference
    mount: str = "approle"


@dataclass(frozen=True)
class VaultAccess:
    address: str | None = None
    token: str | None = None  # a reference
    approle: AppRole | None = None
    ca_file: Path | None = None
    namespace: str | None = None


def names(setting: str) -> tuple[str, str]:
    return f"VAULT_{setting}", f"BAO_{setting}"


def name_in_use(setting: str) -> str:
    return next((name for name in names(setting) if os.environ.get(name, "").strip()), names(setting)[0])


def value(setting: str) -> str:
    """Empty if it is not set."""
    return os.environ.get(name_in_use(setting), "").strip()
