"""One route of the model gateway: sends a request, and learns the gateway's quirks from its refusals."""

import json
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import aiohttp

from fleetmem.node.meter.answers import Blame, Failure, join_parts
from fleetmem.node.meter.quirks import Quirks, learn
from fleetmem.node.meter.refusals import refusal, status_within
from fleetmem.protocol.report import Outage
from fleetmem.protocol.spec import NO_KEY

_ROUTES = {"llm": "chat/completions", "embedder": "embeddings"}
_MOST_MENDS = 10


@dataclass(frozen=True)
class Reply:
    json: dict[str, Any] = field(repr=False)
    raw: bytes = field(repr=False)
    cap: int | None  # as it was sent


class Endpoint:
    def __init__(
        self,
        session: aiohttp.ClientSession,
        base_url: str,
        model: Literal["llm", "embedder"],
        key: Callable[[], str | None],
        timeout: float,
    ) -> None:
        self._session = session
        self._base_url = base_url
        self._model = model
        self._url = f"{base_url.rstrip('/')}/{_ROUTES[model]}"
        self._key = key
        self._timeout = timeout
        self._quirks = Quirks()
        self._paused_until = 0.0
        self.outage: Outage | None = None

    @property
    def pause(self) -> float:
        """The seconds that are left of the gateway's Retry-After."""
        return max(0.0, self._paused_until - time.monotonic())

    async def send(self, request: Mapping[str, Any], cap: int | None = None) -> Reply | Failure:
        if self.pause:
            return Failure(
                Blame.OUTAGE,
                self.outage.reason if self.outage else "the gateway asked for a pause",
                self.pause,
            )
        result = await self._send_mended(request, cap)
        if isinstance(result, Reply):
            self.outage = None
        elif result.blame is not Blame.REJECTED:
            self.note_outage(result)
        return result

    def note_outage(self, failure: Failure, continuing: Outage | None = None) -> None:
        earlier = self.outage or continuing
        since = earlier.since if earlier else time.time()
        self.outage = Outage(model=self._model, base_url=self._base_url, since=since, reason=failure.reason)
        self._paused_until = max(self._paused_until, time.monotonic() + (failure.retry_after or 0))

    async def _send_mended(self, request: Mapping[str, Any], cap: int | None) -> Reply | Failure:
        quirks = self._quirks
        for _ in range(_MOST_MENDS):
            sent = quirks.shape(request, cap)
            posted = await self._post(sent)
            if isinstance(posted, Failure):
                return posted
            status, raw, headers = posted
            reply = _parsed(raw)
            if status == 200 and reply and not reply.get("error"):
                known_limit = replace(quirks, cap_limit=self._quirks.cap_limit, limit_is_the_prompts=False)
                self._quirks = known_limit if quirks.limit_is_the_prompts else quirks
                raw = json.dumps(reply).encode() if join_parts(reply) else raw
                return Reply(reply, raw, sent.get(quirks.cap_field))
            status = (status_within(reply) or status) if status == 200 else status
            if status == 200:
                return Failure(Blame.UNCLEAR, "the gateway answered 200 with an error, or with no JSON")
            failure = refusal(status, reply, headers, time.time())
            mended = (
                learn(quirks, sent, raw.decode(errors="replace")) if failure.blame is Blame.REJECTED else None
            )
            if mended is None:
                break
            quirks = mended
        return failure

    async def _post(self, request: Mapping[str, Any]) -> tuple[int, bytes, Mapping[str, str]] | Failure:
        key = self._key()
        if key is None or not key.isprintable():
            return Failure(Blame.OUTAGE, "the gateway's key is missing, or holds a control character")
        try:
            async with self._session.post(
                self._url,
                json=request,
                headers={} if key == NO_KEY else {"Authorization": f"Bearer {key}"},
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=self._timeout, sock_connect=10),
            ) as response:
                return response.status, await response.read(), response.headers
        except aiohttp.ClientSSLError as error:
            return Failure(Blame.OUTAGE, f"the gateway's TLS was refused ({type(error).__name__})")
        except aiohttp.ClientConnectorError as error:
            cause = (
                os.strerror(error.errno) if error.errno and error.errno > 0 else "its name does not resolve"
            )
            return Failure(Blame.OUTAGE, f"the gateway cannot be reached ({cause})")
        except TimeoutError:
            return Failure(Blame.UNCLEAR, "the gateway did not answer in time")
        except aiohttp.ClientError as error:  # its text would show the request's headers
            return Failure(Blame.UNCLEAR, f"the gateway dropped the connection ({type(error).__name__})")


def _parsed(raw: bytes) -> dict[str, Any]:
    try:
        parsed = json.loads(raw)
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}
