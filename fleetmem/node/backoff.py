"""How long to wait before the next try."""

_LONGEST = 30.0


def delay(failures: int, *, first: float = 0.5) -> float:
    """Nothing before the first failure; then it doubles, up to a limit, for ever."""
    return 0.0 if failures <= 0 else min(first * 2.0 ** min(failures - 1, 32), _LONGEST)
