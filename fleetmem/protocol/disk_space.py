"""How much free space a bank of a given size calls for: to a window, to the `disk` check and to `disk_low`."""

from typing import NamedTuple


class SpaceNeeded(NamedTuple):
    """In bytes. Twice the bank is room for a snapshot, and for the copy that a roll-back would make."""

    bank_size: int

    @property
    def to_copy(self) -> int:
        """With less, a window refuses to copy the bank, and the check fails."""
        return self.bank_size + 64 * 2**20

    @property
    def to_pass_check(self) -> int:
        return 2 * self.bank_size + 512 * 2**20

    def to_avoid_alert(self, free_mb: float) -> float:
        """`free_mb` is the alert policy's, which neither a node nor a check knows."""
        return 2 * self.bank_size + free_mb * 1e6

    def to_avoid_critical_alert(self, free_mb: float) -> float:
        return self.bank_size + free_mb * 1e6 / 4
