"""The Hermes profiles under a home, and the memory that each is set to use."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from fleetmem.host.audit.discovery import DEFAULT_PORT

_ASSIGNMENT = re.compile(
    r"""(?m)^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*(?:"(.*?)"|'(.*?)'|(.*?))(?:\s+#.*)?\s*$"""
)
_THIS_MACHINE = ("127.0.0.1", "localhost", "::1", "0.0.0.0")


def find_profiles(homes: set[Path]) -> list[dict[str, Any]]:
    profiles = []
    for root in sorted(home / ".hermes" for home in homes):
        for folder in (root, *sorted(root.glob("profiles/*"))):
            place = {"name": "default" if folder == root else folder.name, "home": str(folder)}
            try:
                if (folder / "config.yaml").is_file():
                    profiles.append(place | _read(folder))
            except OSError as error:
                profiles.append(place | {"error": str(error)})
    return profiles


def _read(folder: Path) -> dict[str, Any]:
    variables, config = _dotenv(folder / ".env"), _text(folder / "config.yaml")
    overlay = ""
    if managed := variables.get("HERMES_MANAGED_DIR"):
        variables |= _dotenv(Path(managed, ".env"))
        overlay = _text(Path(managed, "config.yaml"))

    def setting(section: str, key: str) -> str | None:
        return _scalar(overlay, section, key) or _scalar(config, section, key)

    limit = setting("memory", "memory_char_limit") or ""
    return {
        "provider": setting("memory", "provider"),
        "memory_char_limit": int(limit) if re.fullmatch(r"[0-9]{1,18}", limit) else None,
        "multiplexes": (setting("gateway", "multiplex_profiles") or "").lower() in ("true", "yes", "on"),
        "has_plugin": (folder / "plugins" / "hy-memory").exists(),
        "user_id": variables.get("HY_MEMORY_USER_ID") or None,
        "agent_id": variables.get("HY_MEMORY_AGENT_ID") or "hermes",
        "mode": variables.get("HY_MEMORY_MODE") or None,
        "writes_each_turn": variables.get("HY_MEMORY_WRITE_TURN_WINDOW") == "1",
        "port": _local_port(variables.get("HY_MEMORY_SERVER_URL")),
    }


def _local_port(url: str | None) -> int | None:
    """Only the port is taken, since the URL's path may hold a token."""
    if not url:
        return DEFAULT_PORT
    try:
        parts = urlsplit(url)
        return parts.port if parts.hostname in _THIS_MACHINE else None
    except ValueError:
        return None


def _scalar(config: str, section: str, key: str) -> str | None:
    """A one-word value in a top-level section, in block or flow style. A host has no YAML library."""
    body = re.search(rf"(?m)^{section}:(.*(?:\n(?:[ \t#].*)?$)*)", re.sub(r"(?m)(^|[ \t])#.*", "", config))
    if not body:
        return None
    # In block style, only the section's own keys count, and they are indented as its first is.
    block = re.match(r"\s*(?:&\S+\s*)?\n( +)[^\s{]", body[1])
    before = f"(?m)^{block[1]}" if block else r"(?:^|[\s{,])"
    value = re.search(rf"""{before}{key}:[ \t]*(?:&\S+[ \t]+)?["']?([\w.-]+)""", body[1])
    return value[1] if value and value[1] != "null" else None


def _dotenv(file: Path) -> dict[str, str]:
    return {name: "".join(spellings) for name, *spellings in _ASSIGNMENT.findall(_text(file))}


def _text(file: Path) -> str:
    return file.read_text(encoding="utf-8-sig", errors="replace") if file.exists() else ""
