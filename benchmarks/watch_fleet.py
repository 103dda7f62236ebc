"""`fleetmem run` watching 50 hosts over real SSH, with real Vault and ntfy, while its page and metrics are read.

Each host has a real sshd. Its node is a stand-in that speaks the control protocol, since 50 runners would
measure this machine's memory. The hosts' side of each pass shares the controller's cores.
"""

import contextlib
import json
import os
import re
import signal
import socket
import socketserver
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil

from benchmarks.figures import Figure
from fleetmem import __version__
from fleetmem.host.layout import CONTROL_SOCKET, Layout
from fleetmem.inventory.load import load_inventory
from fleetmem.protocol import requests
from fleetmem.protocol.spec import Applied
from tests.support.monitoring import Recorder, fetch
from tests.support.ntfy import Ntfy
from tests.support.simulation import SimulatedNode
from tests.support.sshd import SshClient, light_hosts
from tests.support.vault import running_vault
from tests.support.waiting import free_port, wait_until

PASSES = 6
_ASKED = (requests.GetReport, requests.Inject, requests.GetEvents, requests.GetUsage, requests.GetWindows)


class _StandIn(socketserver.StreamRequestHandler):
    def handle(self):
        for envelope in map(json.loads, self.rfile):
            (kind,) = (kind for kind in _ASKED if kind.op == envelope["op"])
            result = self.server.node.call(kind.model_validate(envelope["body"])).model_dump(mode="json")
            reply = {"protocol": requests.PROTOCOL_VERSION, "release": __version__, "result": result}
            self.wfile.write(json.dumps(reply).encode() + b"\n")


def run(count=50):
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        client, ntfy = SshClient(folder / "ssh"), Ntfy(folder)
        hosts = stack.enter_context(light_hosts(client, count))
        vault, heartbeats = stack.enter_context(running_vault(folder)), stack.enter_context(Recorder())
        stack.callback(ntfy.stop)
        ntfy.start()
        vault.put("gateway", key="sk-benchmark")
        file = _write_inventory(folder, hosts, ntfy.url("fleet"), heartbeats.url)
        for host in load_inventory(file).hosts.values():
            _start_stand_in(stack, host)

        port, env = free_port(), {"PATH": os.environ["PATH"], "HOME": str(folder), **client.env, **vault.env}
        fleetmem = [sys.executable, "-m", "fleetmem", "-i", file, "--state-dir", folder / "state"]
        controller = stack.enter_context(subprocess.Popen([*fleetmem, "run", "--port", str(port)], env=env))
        stack.callback(controller.terminate)
        wait_until(lambda: heartbeats.paths, "the first pass", 300)
        passes = [_time_a_pass(controller, heartbeats, port) for _ in range(PASSES)]
        peak = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{controller.pid}/status").read_text())[1]) * 1024
        clients = sum(p.memory_full_info().pss for p in psutil.process_iter() if _is_master(p, client))
        assert ntfy.messages("fleet") == []

        started = time.monotonic()
        for host in hosts:
            subprocess.run(["ssh", "-F", client.config, host.name, "true"], check=True)
        one_by_one = time.monotonic() - started

    result = f"{peak / 1e6:.0f} MB; its libraries alone, {_libraries() / 1e6:.0f} MB"
    yield Figure(f"watching {count} hosts: peak memory", result, "under 120 MB", peak < 120e6)
    yield Figure("beside it, ssh's shared connections", f"{clients / 1e6:.0f} MB")
    result = f"median {statistics.median(passes):.1f} s, worst {max(passes):.1f}; ssh to each in turn, {one_by_one:.1f}"
    yield Figure("a pass, until its heartbeat", result, "well inside 30 s: under half", max(passes) < 15)


def _write_inventory(folder, hosts, notify, heartbeat):
    llm = {"model": "chat", "base_url": "http://127.0.0.1:9/v1", "api_key": "vault:secret/gateway#key"}
    inventory = {
        "version": 1,
        "user": "sam",
        "sidecar": {
            "version": "2.0.6",
            "mode": "ultra",
            "llm": llm,
            "embedder": {"model": "embed", "dims": 8},
        },
        "hosts": {h.name: {"ssh": h.name, "root": str(h.home / "node"), "port": free_port()} for h in hosts},
        "agents": {f"{host.name}-{n}": {"host": host.name} for host in hosts for n in range(3)},
        "notify": [notify],
    }
    (folder / "policies").mkdir()
    # The passes are asked for by signal, so that their start is known.
    (folder / "policies/alerts.yaml").write_text(
        json.dumps({"interval": "1h", "heartbeat": {"watch": heartbeat}})
    )
    (folder / "policies/digest.yaml").write_text('schedule: "0 0 29 2 *"')
    (folder / "inventory.yaml").write_text(json.dumps(inventory))
    return folder / "inventory.yaml"


def _start_stand_in(stack, host):
    layout, now = Layout(host.root), time.time()
    layout.create()
    applied = Applied(spec=host.spec, runner_python="python", applied_at=now, installed_at=now)
    layout.applied.write_text(applied.model_dump_json())
    stack.enter_context(socket.create_server(("127.0.0.1", host.port)))
    server = stack.enter_context(socketserver.UnixStreamServer(str(layout.run / CONTROL_SOCKET), _StandIn))
    server.node = SimulatedNode(host.spec, time.time)
    server.node.facts["node_pid"] = os.getpid()
    server.node.writes(*[20.0] * 500)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    stack.callback(server.shutdown)


def _time_a_pass(controller, heartbeats, port):
    before, started = len(heartbeats.paths), time.monotonic()
    controller.send_signal(signal.SIGHUP)
    wait_until(lambda: len(heartbeats.paths) > before, "a pass", 300)
    took = time.monotonic() - started
    assert "All is well" in fetch(f"http://127.0.0.1:{port}/")
    fetch(f"http://127.0.0.1:{port}/metrics")
    return took


def _is_master(process, client):
    """ssh renames a shared connection, so it is known by the sshd that it is connected to."""
    ports = set(map(int, re.findall(r"Port (\d+)", client.config.read_text())))
    with contextlib.suppress(psutil.Error):
        return process.name() == "ssh" and any(
            c.raddr and c.raddr.port in ports for c in process.net_connections()
        )
    return False


def _libraries():
    code = (
        "import aiohttp.web, apprise, apscheduler.schedulers.background, click, hvac, jinja2, prometheus_client, "
        "psutil, pydantic.main, ruamel.yaml; apprise.Apprise().add('json://localhost'); "
        "print(psutil.Process().memory_info().rss)"
    )
    return int(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout)
