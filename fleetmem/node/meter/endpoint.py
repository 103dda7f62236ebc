"""One route of the model gateway: sends a request, and learns the gateway's quirks from its refusals."""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import aiohttp

from fleetmem.node.meter.answers import Blame, Failure, clean_content, parse_reply
from fleetmem.node.meter.connection import Connection, ReadSecret
from fleetmem.node.meter.quirks import Quirks, learn
from fleetmem.node.meter.refusals import refusal, status_within
from fleetmem.protocol.report import Outage
from fleetmem.protocol.spec import ModelKind, SidecarSpec

_MOST_MENDS = 10


@dataclass(frozen=True)
class Reply:
    json: dict[str, Any] = field(repr=False)
    raw: bytes = field(repr=False)
    cap: int | None  # as it was sent


class Endpoint:
    def __init__(
        self, session: aiohttp.ClientSession, sidecar: SidecarSpec, kind: ModelKind, secret: ReadSecret
    ) -> None:
        self._connection = Connection(session, sidecar, kind, secret)
        self._base_url = sidecar.model(kind).base_url
        self._kind = kind
        self._extra_body = sidecar.extra(kind, "BODY")  # the meter's own calls need it as the runner's do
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
                fix=self.outage.fix if self.outage else None,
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
        self.outage = Outage(
            model=self._kind, base_url=self._base_url, since=since, reason=failure.reason, fix=failure.fix
        )
        self._paused_until = max(self._paused_until, time.monotonic() + (failure.retry_after or 0))

    async def _send_mended(self, request: Mapping[str, Any], cap: int | None) -> Reply | Failure:
        quirks = self._quirks
        for _ in range(_MOST_MENDS):
            sent = quirks.shape({**self._extra_body, **request}, cap)
            posted = await self._connection.post(sent)
            if isinstance(posted, Failure):
                return posted
            status, reply = posted.status, parse_reply(posted.body)
            if status == 200 and reply and not reply.get("error"):
                known_limit = replace(quirks, cap_limit=self._quirks.cap_limit, limit_is_the_prompts=False)
                self._quirks = known_limit if quirks.limit_is_the_prompts else quirks
                clean_content(reply)
                raw = json.dumps(reply).encode() if self._kind == "llm" else posted.body
                return Reply(reply, raw, sent.get(quirks.cap_field))
            status = (status_within(reply) or status) if status == 200 else status
            if status == 200:
                return Failure(Blame.UNCLEAR, "the gateway answered 200 with an error, or with no JSON")
            failure = refusal(status, reply, posted.headers, time.time())
            failure = failure if reply else self._connection.doubting_proxy(failure)
            if failure.blame is not Blame.REJECTED:
                break
            if (mended := learn(quirks, sent, posted.body.decode(errors="replace"))) is None:
                break
            quirks = mended
        return failure
