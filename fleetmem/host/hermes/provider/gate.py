"""A profile's settings, and its requests to the gate."""

import json
import os
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

SETTINGS, FORMAT = "fleetmem.json", 1


class ProviderError(Exception):
    """The message holds neither a token nor anything that was said."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status  # of the gate's answer, if there was one


@dataclass(frozen=True)
class Gate:
    url: str
    token_file: str | None = None

    def post(
        self, route: str, body: dict[str, Any], timeout: float, key: str | None = None
    ) -> dict[str, Any]:
        """It uses no proxy and follows no redirect. A write with a `key` is taken once, however often it is sent."""
        import http.client  # late, since it loads ssl, which no survey needs

        headers = {"Content-Type": "application/json", "Prefer": "wait=0"} | self._authorization()
        try:
            url = urlsplit(self.url)
            connect = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
            with closing(connect(url.hostname or "", url.port, timeout=timeout)) as connection:
                path = f"{url.path.rstrip('/')}/api/v1/{route}"
                keyed = {"Idempotency-Key": key} if key else {}
                connection.request("POST", path, json.dumps(body), headers | keyed)
                response = connection.getresponse()
                content = response.read()
            if response.status != 200:
                raise ProviderError(f"the gate answered {response.status} {response.reason}", response.status)
            return dict(json.loads(content))
        except (OSError, http.client.HTTPException, ValueError, TypeError) as error:
            raise ProviderError(f"the gate gave no answer ({type(error).__name__})") from None

    def _authorization(self) -> dict[str, str]:
        """Read for each request, so that a new token needs no restart."""
        if not self.token_file:
            return {}
        try:
            token = Path(os.path.expanduser(self.token_file)).read_text(encoding="utf-8-sig").strip()
        except (OSError, UnicodeError):
            raise ProviderError(f"the agent's token cannot be read from {self.token_file}") from None
        return {"Authorization": f"Bearer {token}"}


@dataclass(frozen=True)
class Settings:
    gate: Gate
    user_id: str
    agent_id: str
    recall_characters: int

    @classmethod
    def of(cls, home: Path) -> "Settings":
        file = home / SETTINGS
        try:
            given = json.loads(file.read_bytes())
            if given["version"] != FORMAT:
                raise ProviderError(f"{file} is from a newer fleetmem")
            gate = Gate(given["url"], given.get("token_file"))
            return cls(gate, given["user_id"], given["agent_id"], int(given.get("recall_characters", 4000)))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise ProviderError(f"{file} cannot be used ({error!r}). Run `fleetmem apply`") from None
