"""A `host-file:` secret."""

from fleetmem.host.layout import expand


def read_secret(path: str) -> str | None:
    """None if the file is missing, blank, not UTF-8 text or not this user's. Every caller reports that."""
    try:
        text = expand(path).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError):
        return None
    return text.rstrip("\n") if text.strip() and "\0" not in text else None
