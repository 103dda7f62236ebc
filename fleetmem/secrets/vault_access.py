"""How to reach Vault. What is None here comes from the usual VAULT_* or BAO_* variables."""

from dataclasses import dataclass
from pathlib import Path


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
