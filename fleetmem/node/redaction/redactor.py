"""Keeps the scanner's process, and asks it about one write at a time."""

import asyncio
import contextlib
import json
import logging
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from fleetmem.errors import FleetmemError
from fleetmem.node.redaction import texts
from fleetmem.protocol.spec import HostSpec

_SCAN_TIMEOUT = 300.0  # its first start compiles the rules
_LONGEST_REPLY = 2**24

logger = logging.getLogger(__name__)


class ScannerError(FleetmemError):
    pass


class Redactor:
    def __init__(
        self, spec: Callable[[], HostSpec], own_secrets: Callable[[], Iterable[str]], cache: Path
    ) -> None:
        self._spec = spec
        self._own_secrets = own_secrets
        self._cache = cache
        self._process: asyncio.subprocess.Process | None = None
        self._turn = asyncio.Lock()

    @property
    def is_on(self) -> bool:
        return self._spec().sidecar.redact

    def known_in(self, body: Mapping[str, Any]) -> set[str]:
        """The host's own secrets, for which no scanner is needed."""
        return texts.known_among(texts.texts_of(body), self._own_secrets())

    async def secrets_in(self, body: Mapping[str, Any], timeout: float = _SCAN_TIMEOUT) -> set[str]:
        found = texts.texts_of(body)
        # Shielded, since a reply that nobody read would be taken for the next one's.
        scan = asyncio.ensure_future(self._scan(found))
        scan.add_done_callback(lambda done: done.cancelled() or done.exception())
        try:
            spans = await asyncio.wait_for(asyncio.shield(scan), timeout)
        except TimeoutError:
            raise ScannerError(f"the scanner for secrets gave no answer within {timeout:.0f} s") from None
        return self.known_in(body).union(*map(texts.secrets_at, found, spans))

    async def follow_spec(self) -> None:
        """So that no write meets a scanner that has yet to start."""
        if not self.is_on:
            return await self.stop()
        try:
            await self._scan([])
        except ScannerError as error:
            logger.error("%s", error)

    async def stop(self) -> None:
        if process := self._process:
            self._process = None
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.wait()

    async def _scan(self, found: Sequence[str]) -> list[list[list[int]]]:
        async with self._turn:
            try:
                if self._process is None or self._process.returncode is not None:
                    self._process = await self._start()
                assert self._process.stdin and self._process.stdout
                self._process.stdin.write(json.dumps(found).encode() + b"\n")
                async with asyncio.timeout(_SCAN_TIMEOUT):
                    return list(json.loads(await self._process.stdout.readline()))
            except (OSError, ValueError) as error:
                await self.stop()
                why = "it ended" if isinstance(error, ValueError) else type(error).__name__
                raise ScannerError(f"the scanner for secrets failed ({why}), and `redact` needs it") from None

    async def _start(self) -> asyncio.subprocess.Process:
        return await asyncio.create_subprocess_exec(
            *(sys.executable, "-I", "-m", "fleetmem.node.redaction", str(self._cache)),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,  # a traceback may quote a text
            env={},
            limit=_LONGEST_REPLY,
        )
