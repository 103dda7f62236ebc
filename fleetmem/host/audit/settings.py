"""The variables that a stock sidecar was given, with every secret left on the host."""

import json
import re
from pathlib import Path
from typing import Any

_READ_BY_HY_MEMORY = re.compile(
    r"(HY_)?MEMORY_\w+|(HCM|NEO4J|MEMGRAPH|QDRANT)_\w+|(LLM|EMBEDDING|OPENAI)_(API_KEY|BASE_URL)"
    r"|(RECONCILE|SWEEPER)_ENABLED"
)
_SECRET_NAME = re.compile(
    r"(^|_)((API)?KEYS?|TOKEN|SECRET|PASS(WORD|WD)?|PWD|AUTH|CREDENTIALS?|HEADERS|COOKIE|DSN)(_|$)",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(
    r"\bsk-[\w-]{8}|bearer\s|(key|token|secret|auth\w*|passw\w*)\\?[\"']?\s*[:=]|://\S*@", re.IGNORECASE
)
_URL = re.compile(r"(\w+://)(?:[^/]*@)?([^?#]*).*", re.DOTALL)
_RANDOM_WORD = re.compile(r"(?=[A-Za-z]*\d)[A-Za-z0-9]{24}")
_SHORTEST_SECRET = 8
_PLAIN_HEADERS = ("x-title", "http-referer", "user-agent", "anthropic-version", "x-portkey-provider")
_NETWORK = re.compile(r"(?i:(https?|all)_proxy)|SSL_CERT_(FILE|DIR)")


def site_packages(pid: int) -> Path | None:
    """Where the process has Hy-Memory from, told by the compiled libraries that it loaded beside it."""
    maps = Path(f"/proc/{pid}/maps").read_text(errors="replace")
    folders = dict.fromkeys(re.findall(r" (/.*/(?:site|dist)-packages)/", maps))
    return next((Path(folder) for folder in folders if Path(folder, "hy_memory").is_dir()), None)


def dotenv_file(packages: Path) -> Path | None:
    """Hy-Memory takes the first .env in its own folder or the four above it."""
    folders = (packages / "hy_memory", packages, *packages.parents[:3])
    return next((folder / ".env" for folder in folders if (folder / ".env").is_file()), None)


def parse_dotenv(text: str) -> dict[str, str]:
    """As Hy-Memory does: quotes stay, `export` is not understood, and a name's first line wins."""
    variables: dict[str, str] = {}
    for line in map(str.strip, text.splitlines()):
        name, equals, value = line.partition("=")
        if equals and not line.startswith("#"):
            variables.setdefault(name.strip(), value.strip())
    return variables


def disclose(variables: dict[str, str]) -> dict[str, Any]:
    """Hy-Memory's variables, as plain `values` and `withheld` ones.

    A withheld value is given as a number, equal for equal values, and 0 if it is empty.
    """
    secrets = [
        value
        for name, value in variables.items()
        if _SECRET_NAME.search(name) and len(value) >= _SHORTEST_SECRET and not value.startswith("/")
    ]
    values, withheld, numbers = {}, {}, {"": 0}
    for name, value in sorted(variables.items()):
        if not _READ_BY_HY_MEMORY.fullmatch(name):
            continue
        url = _URL.fullmatch(value)
        shown = url[1] + url[2] if url else value
        is_path = name.endswith(("_DIR", "_PATH"))
        looks_secret = _SECRET_VALUE.search(shown) or (not is_path and _RANDOM_WORD.search(shown))
        if _SECRET_NAME.search(name) or looks_secret or any(secret in shown for secret in secrets):
            withheld[name] = numbers.setdefault(value, len(numbers))
        else:
            values[name] = shown
    trimmed = [name for name, shown in values.items() if shown != variables[name]]
    return {
        "values": values,
        "withheld": withheld,
        "trimmed": trimmed,
        "headers": {name: _headers(variables[name]) for name in withheld if name.endswith("_EXTRA_HEADERS")},
        "network": sorted(name for name, value in variables.items() if value and _NETWORK.fullmatch(name)),
    }


def _headers(value: str) -> dict[str, str | None]:
    """A header of any name may carry a secret, so only the values of a few known ones are shown."""
    try:
        given = json.loads(value)
    except ValueError:  # Hy-Memory ignores such a value too.
        return {}
    return {
        name: str(text) if name.lower() in _PLAIN_HEADERS and _is_plain(str(text)) else None
        for name, text in (given.items() if isinstance(given, dict) else ())
        if _is_plain(name)
    }


def _is_plain(text: str) -> bool:
    return not (_SECRET_VALUE.search(text) or _RANDOM_WORD.search(text))


def cap_override(variables: dict[str, str]) -> int | None:
    """The cap that 2.0.6 puts in place of every stage's own."""
    try:
        cap = json.loads(variables.get("MEMORY_LLM_EXTRA_BODY", "{}"))["max_tokens"]
    except (ValueError, KeyError, TypeError):  # Hy-Memory ignores such a value too.
        return None
    return cap if isinstance(cap, int) else None
