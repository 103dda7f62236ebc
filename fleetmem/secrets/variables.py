"""Vault's environment variables. OpenBao has the same ones, with BAO in place of VAULT."""

import os

SETTINGS = ("ADDR", "NAMESPACE", "SKIP_VERIFY", "CLIENT_TIMEOUT")
PATHS = ("CACERT", "CAPATH", "CLIENT_CERT", "CLIENT_KEY")


def names(setting: str) -> tuple[str, str]:
    return f"VAULT_{setting}", f"BAO_{setting}"


def name_in_use(setting: str) -> str:
    return next((name for name in names(setting) if os.environ.get(name, "").strip()), names(setting)[0])


def value(setting: str) -> str:
    """Empty if it is not set."""
    return os.environ.get(name_in_use(setting), "").strip()
