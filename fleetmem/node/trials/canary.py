"""Writes a fact through the gate, contradicts it, recalls it, and removes every trace."""

import asyncio
from typing import Any

import aiohttp

from fleetmem.node.delivery.courier import Courier
from fleetmem.node.gate.routes import CANARY_HEADER
from fleetmem.node.journal.entries import NewWrite
from fleetmem.node.journal.journal import Journal
from fleetmem.protocol.requests import CanaryResult
from fleetmem.protocol.spec import CANARY_USER, HostSpec, Mode
from fleetmem.protocol.writes import WriteKind, WriteState

_SCOPE = {"user_id": CANARY_USER, "agent_id": "canary"}
_SUBJECT = "My favourite colour for the garden shed"
_OLD, _NEW = "amber", "violet"
_WRITE_TIMEOUT = 240


class _CanaryFailedError(Exception):
    pass


class Canary:
    def __init__(self, journal: Journal, courier: Courier, token: str) -> None:
        self._journal = journal
        self._courier = courier
        self._token = token

    def clear_leftovers(self) -> str | None:
        """Queue the removal of what a canary left, in the bank and in the journal. Returns that write's id."""
        review = self._journal.review
        leftovers = review.of_user(CANARY_USER)
        for entry in leftovers:
            if entry.state is WriteState.QUEUED:
                review.drop(entry)
        if not leftovers:
            return None
        removal = NewWrite(kind=WriteKind.DELETE_ALL, body={"user_id": CANARY_USER}, user_id=CANARY_USER)
        entry = self._journal.queue.accept(removal, leftovers[-1].received_at)
        self._courier.wake()
        return entry.id

    async def run(self, spec: HostSpec) -> CanaryResult:
        gate, timeout = f"http://127.0.0.1:{spec.port}", aiohttp.ClientTimeout(total=_WRITE_TIMEOUT + 10)
        try:
            async with aiohttp.ClientSession(
                gate, headers={CANARY_HEADER: self._token}, timeout=timeout
            ) as session:
                result = await self._write_and_recall(session, spec.sidecar.mode)
        except _CanaryFailedError as failure:
            result = CanaryResult(passed=False, evidence=str(failure))
        except (aiohttp.ClientError, TimeoutError) as error:
            result = CanaryResult(passed=False, evidence=f"the gate did not answer ({type(error).__name__})")
        finally:
            removal = self.clear_leftovers()
        removed = await self._courier.outcome(removal, 60) if removal else None
        if removal and not (removed and removed.result):
            return CanaryResult(
                passed=False, evidence=f"{result.evidence}; its removal has not been delivered"
            )
        self._journal.review.forget_canaries()
        return result

    async def _write_and_recall(self, gate: aiohttp.ClientSession, mode: Mode) -> CanaryResult:
        await self._write(gate, _OLD)
        reconciled = ((await self._write(gate, _NEW)).get("reconcile_tokens") or {}).get("total")
        query = {"query": f"{_SUBJECT} is what?", "user_id": CANARY_USER, "agent_ids": [_SCOPE["agent_id"]]}
        # Lite mode embeds the whole turn, so its score says little about the fact in it.
        found = await _post(gate, "search", query | ({"min_score": 0} if mode is Mode.LITE else {}))
        hits = [hit for group in found.get("memories", {}).values() for hit in group]
        current = [str((hit.get("evolution_chain") or [hit])[0].get("content")).lower() for hit in hits]
        if not any(_NEW in text for text in current):
            raise _CanaryFailedError(
                found.get("degraded_reason") or "both writes ended well, but a search missed the fact"
            )
        if mode is Mode.LITE:
            return CanaryResult(passed=True, evidence="written and recalled; lite mode has no reconciler")
        if not reconciled:
            return CanaryResult(
                passed=None, evidence="written and recalled, but Hy-Memory did not call the reconciler"
            )
        if any(_OLD in text and _NEW not in text for text in current):
            raise _CanaryFailedError("the reconciler ran, but left the contradicted fact current")
        return CanaryResult(passed=True, evidence="written, contradicted, reconciled, recalled and removed")

    async def _write(self, gate: aiohttp.ClientSession, colour: str) -> dict[str, Any]:
        """Hy-Memory's own reply to a write that was stored."""
        turn = [
            {"role": "user", "content": f"{_SUBJECT} is {colour}."},
            {"role": "assistant", "content": "Noted."},
        ]
        posted = asyncio.create_task(_post(gate, "add", {**_SCOPE, "messages": turn}))
        try:
            while not (await asyncio.wait([posted], timeout=0.5))[0]:
                # The courier would sit out an outage; the operator wants to hear of it now.
                if reason := next((e.reason for e in self._journal.review.of_user(CANARY_USER)[-1:]), None):
                    raise _CanaryFailedError(f"the write was not stored: {reason}")
        finally:
            posted.cancel()
        reply = posted.result()
        entry = self._journal.review.find(reply.get("request_id", ""))
        if entry is None:
            raise _CanaryFailedError(f"the gate refused the write: {reply.get('error')}")
        if entry.state is not WriteState.STORED:
            raise _CanaryFailedError(
                f"a write of one plain fact is {entry.state}, not stored. {entry.reason or ''}"
            )
        return reply


async def _post(gate: aiohttp.ClientSession, route: str, body: dict[str, Any]) -> dict[str, Any]:
    async with gate.post(
        f"/api/v1/{route}", json=body, headers={"Prefer": f"wait={_WRITE_TIMEOUT}"}
    ) as response:
        return dict(await response.json())
