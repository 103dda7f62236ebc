"""One runner: a child process, and the private socket on which it serves."""

import asyncio
import contextlib
import itertools
import json
import logging
import os
import socket
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp
import yarl

import fleetmem
from fleetmem.errors import FleetmemError
from fleetmem.protocol.report import Obstacle, RunnerFacts

_LAUNCHER = Path(fleetmem.__file__).with_name("runner") / "launch.py"
_START_TIMEOUT = 300.0  # imports on a small board, or a long write-ahead log to replay
_STOP_TIMEOUT = 60.0
_MEND_SILENCE = 1800.0
_numbers = itertools.count(1)
logger = logging.getLogger("fleetmem.runner")


def _time_zone(sidecar_env: Mapping[str, str]) -> dict[str, str]:
    """Hy-Memory tells the model the local day. Python reads TZ as it starts, and the C library again later."""
    zone = sidecar_env.get("TZ") or os.environ.get("TZ")
    return {"TZ": zone} if zone else {}


class RunnerError(FleetmemError):
    """The runner has died, or did not answer as it must."""


class RunnerRefusedError(RunnerError):
    def __init__(self, obstacle: Obstacle) -> None:
        super().__init__(obstacle.message)
        self.obstacle = obstacle


@dataclass(frozen=True)
class Response:
    status: int
    body: bytes


class RunnerProcess:
    def __init__(self, process: asyncio.subprocess.Process, socket_path: Path) -> None:
        self._process = process
        self._socket_path = socket_path
        connector = aiohttp.UnixConnector(path=str(socket_path), force_close=True)
        self._session = aiohttp.ClientSession(connector=connector)
        self._last_line = ""
        self._ending: str | None = None
        self.pid = process.pid
        self.ended = asyncio.create_task(self._follow())
        self.digesting = False
        self.store_settings: object = None

    @classmethod
    async def warm(cls, python: str, config: Mapping[str, Any], run_folder: Path) -> "RunnerProcess":
        """A runner with its imports done, which has not touched the stores."""
        # Relative to the node's working folder, because a socket's path may have only 108 bytes.
        socket_path = Path(run_folder.name, f"runner-{next(_numbers)}.sock")
        socket_path.unlink(missing_ok=True)
        zone = _time_zone(config["env"])
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(socket_path))
            listener.listen(256)
            try:
                process = await asyncio.create_subprocess_exec(
                    *(python, "-I", str(_LAUNCHER), str(listener.fileno())),
                    stdin=asyncio.subprocess.PIPE,
                    stdout=asyncio.subprocess.PIPE,
                    stderr=asyncio.subprocess.PIPE,
                    pass_fds=[listener.fileno()],
                    env=zone,
                    cwd=config["home"],
                )
            except OSError as error:
                socket_path.unlink()
                raise RunnerRefusedError(
                    Obstacle(check="version", message=f"cannot run {python}: {error}")
                ) from error
        runner = cls(process, socket_path)
        await runner._advance({**config, "env": config["env"] | zone}, "warm")
        return runner

    async def open(self) -> None:
        await self._advance({"open": True}, "serving")

    async def mend(self, progress: Callable[[str], None]) -> dict[str, Any]:
        """For a runner that was given a repair: let it begin, and return its account."""
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(b'{"open": true}\n')
        while True:
            try:
                async with asyncio.timeout(_MEND_SILENCE):
                    status: dict[str, Any] = json.loads(await self._process.stdout.readline() or "{}")
            except TimeoutError:
                raise RunnerError(f"the repair made no progress for {_MEND_SILENCE:.0f} s") from None
            if status.get("event") == "mended":
                return status
            if status.get("event") != "progress":
                await self.stop()
                raise RunnerError(status.get("message") or f"the repair's runner {self.cause_of_death}")
            progress(status["line"])

    @property
    def alive(self) -> bool:
        return self._process.returncode is None

    @property
    def cause_of_death(self) -> str:
        code = self._process.returncode or 0
        return self._ending or (f"was killed by signal {-code}" if code < 0 else f"exited with status {code}")

    async def stop(self) -> None:
        """Let it finish its requests and close the stores."""
        with contextlib.suppress(ProcessLookupError):
            self._process.terminate()
        done, _ = await asyncio.wait([self.ended], timeout=_STOP_TIMEOUT)
        if not done:
            logger.error("runner %d did not stop in %.0f s, and is killed", self.pid, _STOP_TIMEOUT)
            await self.kill("did not stop")

    async def kill(self, reason: str) -> None:
        if self.alive:
            self._ending = reason
            with contextlib.suppress(ProcessLookupError):
                self._process.kill()
        await asyncio.wait([self.ended])

    async def request(self, method: str, path: str, body: bytes | None, timeout: float | None) -> Response:
        if not self.alive:
            raise RunnerError(f"the runner {self.cause_of_death}")
        url = yarl.URL(f"http://runner{path}", encoded=True)
        try:
            limit = aiohttp.ClientTimeout(total=timeout)
            async with self._session.request(method, url, data=body, timeout=limit) as response:
                return Response(response.status, await response.read())
        except (aiohttp.ClientError, TimeoutError) as error:
            fate = self._ending or f"did not answer ({type(error).__name__})"
            raise RunnerError(f"the runner {fate}") from error

    async def call(
        self, method: str, path: str, body: Mapping[str, Any] | None = None, *, timeout: float | None
    ) -> Any:
        """One of the launcher's own routes."""
        payload = None if body is None else json.dumps(body).encode()
        response = await self.request(method, f"/fleetmem/{path}", payload, timeout)
        if response.status != 200:
            raise RunnerError(f"the runner answered {response.status} to {path}")
        return json.loads(response.body)

    async def facts(self, timeout: float = 60.0) -> RunnerFacts:
        return RunnerFacts.model_validate(await self.call("GET", "facts", timeout=timeout))

    async def _advance(self, line: Mapping[str, Any], expected: str) -> None:
        assert self._process.stdin and self._process.stdout
        try:
            self._process.stdin.write(json.dumps(line).encode() + b"\n")
            async with asyncio.timeout(_START_TIMEOUT):
                status = json.loads(await self._process.stdout.readline() or "{}")
        except (TimeoutError, ValueError):
            await self.kill(f"was not {expected} after {_START_TIMEOUT:.0f} s")
            status = {}
        except asyncio.CancelledError:
            await self.kill("was no longer needed")
            raise
        if status.get("event") == expected:
            return
        await self.stop()
        if status.get("event") == "failed":
            raise RunnerRefusedError(Obstacle.model_validate(status))
        raise RunnerError(f"the runner {self.cause_of_death} while it started: {self._last_line}")

    async def _follow(self) -> None:
        assert self._process.stderr
        while chunk := await self._process.stderr.read(2**16):
            for line in filter(None, chunk.decode(errors="replace").splitlines()):
                self._last_line = line[:300]
                logger.info("%s", line)
        await self._process.wait()
        await self._session.close()
        self._socket_path.unlink(missing_ok=True)
