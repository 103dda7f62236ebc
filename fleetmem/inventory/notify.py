"""Where alerts go. Checked without Apprise, which takes longer to load than most commands run."""

import re
from typing import Annotated
from urllib.parse import parse_qsl, urlsplit

from pydantic import AfterValidator

from fleetmem.inventory.problems import closest, either, looks_like_secret
from fleetmem.secrets.reference import Source, is_reference, parse_reference

# The URL of nearly every other service is itself the credential.
_WITH_TLS_TWIN = ("ntfy", "json", "form", "xml", "mailto", "mqtt", "signal", "kodi")
OPEN_SCHEMES = (*_WITH_TLS_TWIN, *(f"{name}s" for name in _WITH_TLS_TWIN), "syslog", "rsyslog", "dbus")
_SECRET_PARAMETER = re.compile(r"pass|token|key|secret|auth|credential|signature|cookie", re.IGNORECASE)
_NTFY_PRIORITIES = ("min", "low", "default", "high", "max", "1", "2", "3", "4", "5")
_AS_REFERENCE = "Store the whole URL as a secret, and give vault:MOUNT/PATH#KEY, env:NAME or file:PATH."


def check_ntfy_url(text: str) -> None:
    """Raise ValueError for an ntfy URL that Apprise would take to mean something else. Others pass."""
    if not text.lower().startswith(("ntfy://", "ntfys://")):
        return
    url = urlsplit(text)
    options = {name.lower(): value.lower() for name, value in parse_qsl(url.query)}
    if options.get("priority", "default") not in _NTFY_PRIORITIES:
        raise ValueError(f"Apprise would ignore this priority. Use {either(_NTFY_PRIORITIES[:5])}.")
    mode = options.get("mode")
    if mode not in (None, "private", "cloud"):
        raise ValueError("not one of ntfy's modes. Use mode=private or mode=cloud.")
    has_path = bool(url.path.strip("/"))
    label = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
    names_server = re.fullmatch(rf"{label}(\.{label})*|.*:.*", url.hostname or "")
    if mode is None and not (has_path and names_server):
        raise ValueError(
            "this could send alerts to a topic on the public ntfy cloud, where anyone can read them. "
            "Write ntfy://SERVER/TOPIC?mode=private, or add ?mode=cloud if you mean that."
        )
    if mode == "private" and not (url.hostname and (has_path or options.get("to"))):
        raise ValueError("the URL needs a server and a topic. Write ntfy://SERVER/TOPIC?mode=private.")


def _destination(text: str) -> str:
    if is_reference(text):
        parse_reference(text, (Source.VAULT, Source.ENV, Source.FILE))
        return text
    try:
        url = urlsplit(text)
        is_url = "://" in text and url.port != 0 and not re.search(r"\s", text)
    except ValueError:
        is_url = False
    if not is_url:
        raise ValueError(
            f"not a URL such as ntfy://SERVER/TOPIC?mode=private. Correct it. Or: {_AS_REFERENCE}"
        )
    if url.scheme not in OPEN_SCHEMES:
        match = closest(url.scheme, OPEN_SCHEMES)
        hint = f"Did you mean {match}://? If not: " if match else ""
        raise ValueError(f"a URL of this kind counts as a literal secret. {hint}{_AS_REFERENCE}")
    has_secret_parameter = any(_SECRET_PARAMETER.search(name) for name, _ in parse_qsl(url.query))
    # ntfy takes a token in the user's place; mail takes a plain user name there.
    has_login = url.password is not None or (url.username is not None and not url.scheme.startswith("mailto"))
    has_token_in_path = looks_like_secret(url.path) and not url.scheme.startswith("ntfy")  # there, a topic
    if has_secret_parameter or has_login or has_token_in_path or looks_like_secret(url.query):
        raise ValueError(f"the URL holds a literal secret. {_AS_REFERENCE}")
    check_ntfy_url(text)
    return text


Destination = Annotated[str, AfterValidator(_destination)]
