"""Why a secret could not be had. No message holds a secret."""

from collections.abc import Mapping

from fleetmem.errors import CouldNotTellError, FleetmemError


class UnreadableError(Exception):
    """One reference failed. The message is the reason, and leaves out the reference."""


class SecretMissingError(FleetmemError):
    def __init__(self, reasons: Mapping[str, str]) -> None:
        super().__init__("\n".join(f"cannot read {name}: {reason}" for name, reason in reasons.items()))
        self.reasons = dict(reasons)  # by reference


class VaultUnavailableError(CouldNotTellError):
    """Vault is sealed or does not answer, so nothing is known of the secrets in it."""
