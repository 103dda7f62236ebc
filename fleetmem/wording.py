"""Quantities as people read them."""


def span(seconds: float) -> str:
    seconds = max(seconds, 0)
    if seconds < 1:
        return f"{seconds:.2f} s"
    if seconds < 10:
        return f"{seconds:.1f}".removesuffix(".0") + " s"
    for unit, length, limit in (("s", 1, 120), ("min", 60, 120), ("h", 3600, 48)):
        if round(seconds / length) < limit:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds / 86400:.0f} days"


def ago(moment: float | None, now: float) -> str:
    return "never" if moment is None else f"{span(round(now - moment))} ago".replace("0.00 s ago", "just now")


def size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


def money(amount: float | None) -> str:
    if amount is None:
        return "-"
    return f"{amount:.4f}" if 0 < amount < 0.1 else f"{amount:.2f}"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count} {noun if count == 1 else plural or noun + 's'}"
