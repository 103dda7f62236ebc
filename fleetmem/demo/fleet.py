"""The demo's fleet: a scratch folder, an inventory, and the real commands run on it."""

import json
import os
import secrets
import shlex
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import platformdirs

from fleetmem.controller.install.environments import build_locally, runner_recipe
from fleetmem.controller.transport.base import LocalTransport, remote
from fleetmem.demo.gateway import ScriptedGateway
from fleetmem.errors import FleetmemError
from fleetmem.host.node.environments import build_runner

VERSION = "2.0.6"
HOSTS = {"atlas": ("ops", "scout", "clerk"), "pi": ("cook", "tutor")}
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class DemoAgent:
    name: str
    port: int

    def say(self, text: str, *, wait: bool = False) -> None:
        turn = [{"role": "user", "content": text}, {"role": "assistant", "content": "Noted."}]
        body = {"messages": turn, "user_id": f"demo-{self.name}", "agent_id": self.name}
        self._post("add", body, {"Prefer": "wait=100"} if wait else {})

    def recall(self, query: str) -> list[str] | None:
        """The facts found, best first; None if the search was degraded."""
        search = {"query": query, "user_ids": [f"demo-{self.name}"], "agent_ids": [self.name]}
        reply = self._post("search", search, {})
        if reply.get("degraded"):
            return None
        return [hit["content"].removeprefix("Memory: ").split("\n")[0] for hit in reply["memories"]["normal"]]

    def _post(self, route: str, body: dict[str, Any], headers: dict[str, str]) -> Any:
        url = f"http://127.0.0.1:{self.port}/api/v1/{route}"
        request = urllib.request.Request(url, json.dumps(body).encode(), headers)
        with _DIRECT.open(request, timeout=120) as reply:
            return json.load(reply)


@dataclass
class RequestCounts:
    writes: int = 0
    searches: int = 0
    failed: int = 0


@contextmanager
def traffic(agents: Sequence[DemoAgent], query: str) -> Iterator[RequestCounts]:
    """One write and one search a second, by each agent in turn."""
    counts, over = RequestCounts(), threading.Event()

    def keep_talking() -> None:
        while not over.wait(1):
            agent = agents[counts.writes % len(agents)]
            counts.writes += 1
            counts.searches += 1
            try:
                agent.say(f"Errand{counts.writes} is done.")
                counts.failed += agent.recall(query) is None
            except OSError:
                counts.failed += 1

    thread = threading.Thread(target=keep_talking)
    thread.start()
    try:
        yield counts
    finally:
        over.set()
        thread.join()


@dataclass(frozen=True)
class DemoFleet:
    folder: Path
    gateway: ScriptedGateway
    agents: dict[str, DemoAgent]

    def start(self, *arguments: str, shown: bool = True) -> subprocess.Popen[str]:
        if shown:
            click.secho(f"$ fleetmem {shlex.join(arguments)}", bold=True)
        own = {name: value for name, value in os.environ.items() if not name.startswith("FLEETMEM_")}
        pipe = None if shown else subprocess.PIPE
        command = [sys.executable, "-m", "fleetmem", *arguments]
        return subprocess.Popen(command, cwd=self.folder, env=own, stdout=pipe, stderr=pipe, text=True)

    def fleetmem(self, *arguments: str, shown: bool = True) -> str:
        """Run a command as the user would. If it is not shown, its output is returned."""
        with self.start(*arguments, shown=shown) as process:
            try:
                out, err = process.communicate()
            finally:
                process.kill()
        if process.returncode:
            raise FleetmemError(
                f"`fleetmem {shlex.join(arguments)}` exited with {process.returncode}. {err or ''}"
            )
        return out or ""


def hy_memory_python() -> str:
    """Installed once, and beside fleetmem where that is possible, so that it goes when fleetmem does."""
    if sys.prefix != sys.base_prefix and os.access(sys.prefix, os.W_OK):  # an environment of its own
        root = Path(sys.prefix, "share", "fleetmem")
    else:
        root = platformdirs.user_cache_path("fleetmem")
    build = remote(LocalTransport(), build_runner, 0, lambda line: click.echo(f"{line} in {root}"))
    return build_locally(build, str(root), runner_recipe(VERSION))


@contextmanager
def set_stage(python: str) -> Iterator[DemoFleet]:
    key = secrets.token_urlsafe()
    with tempfile.TemporaryDirectory(prefix="fleetmem-demo-") as name, ScriptedGateway(keys=[key]) as gateway:
        folder, ports = Path(name), dict(zip(HOSTS, _free_ports(len(HOSTS)), strict=True))
        inventory = {
            "version": 1,
            "user": "demo",
            "sidecar": {
                "version": VERSION,
                "mode": "ultra",
                "llm": {
                    "model": "scripted-chat",
                    "base_url": gateway.url,
                    "api_key": "file:gateway.key",
                    "price": {"input": 0.5, "output": 1.0},
                },
                "embedder": {"model": "scripted-embedder", "dims": 256},
            },
            "hosts": {
                host: {"supervisor": "process", "root": str(folder / host), "port": port, "python": python}
                for host, port in ports.items()
            },
            "console": {"currency": "USD"},
            "agents": {agent: {"host": host} for host, agents in HOSTS.items() for agent in agents},
        }
        (folder / "inventory.yaml").write_text(json.dumps(inventory, indent=2))
        # With the key and the state in the folder, a command works there from any shell, with no option.
        (folder / "gateway.key").touch(mode=0o600)
        (folder / "gateway.key").write_text(key)
        (folder / "fleetmem-state").mkdir(mode=0o700)
        (folder / "policies").mkdir()
        (folder / "policies" / "alerts.yaml").write_text("interval: 5s\nfast_writes: {baseline: 10}\n")
        agents = {agent: DemoAgent(agent, ports[host]) for host, names in HOSTS.items() for agent in names}
        stage = DemoFleet(folder, gateway, agents)
        try:
            yield stage
        except KeyboardInterrupt:
            click.echo("\nTaking the demo's fleet down.", err=True)
            raise
        finally:
            gateway.latency.clear()
            gateway.heal()
            _take_down(stage)


def _free_ports(count: int) -> list[int]:
    probes = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [probe.getsockname()[1] for probe in probes]
    for probe in probes:
        probe.close()
    return ports


def _take_down(stage: DemoFleet) -> None:
    """After Ctrl-C a window may still be open, and a node refuses to stop until it has ended."""
    deadline = time.monotonic() + 120
    while True:
        try:
            stage.fleetmem("down", shown=False)
            return
        except FleetmemError:
            if time.monotonic() > deadline:
                raise
            time.sleep(1)
