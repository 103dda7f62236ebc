"""A no-op `apply`, `verify` and `--help`, as whole commands, on hosts that each have a real sshd.

Ten hosts run real nodes and runners under `supervisor: process`, so a host's `systemctl show` is not counted. They
share one installed environment. pyinfra does the nearest equal jobs on them: for `apply` a folder, two files and a
health request, and for `verify` one command that reads the spec and makes that request. It runs with -y and
--no-wait, all hosts at once, as its docs advise; it cannot keep connections between runs, and fleetmem's are warm.

From 5 to 50 hosts, the nodes are stand-ins that give a healthy report, and there are no runners. Memory is the
command's peak RSS. The large bank is filled through Chroma itself; "changed" touches its file before each run, as a
write does, so that the node counts it again. Each figure is a median, and a command takes turns with its baseline.
The hosts share the controller's cores.
"""

import contextlib
import getpass
import json
import os
import shutil
import socket
import socketserver
import statistics
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from uv import find_uv_bin

from benchmarks.figures import Figure
from fleetmem.host.layout import CONTROL_SOCKET, BankFiles, Layout
from fleetmem.inventory.load import load_inventory
from fleetmem.protocol.requests import PROTOCOL_VERSION
from tests.support.fleet import DIMS, EMBEDDER, LLM
from tests.support.real_fleet import real_fleet
from tests.support.reports import observation
from tests.support.sshd import light_hosts
from tests.support.tools import built_once, hy_python

_HEALTH = (
    "bash -c 'exec 3<>/dev/tcp/127.0.0.1/{port}; "
    'printf "GET /health HTTP/1.0\\r\\n\\r\\n" >&3; grep -q 200 <&3\''
)
_PYINFRA_APPLY = f"""
from pyinfra import host
from pyinfra.operations import files, server
root = host.data.root
files.directory(root, mode="700")
for name in ("applied.json", "launch.json"):
    files.put(root + "/" + name, root + "/" + name, mode="600", create_remote_dir=False)
server.shell({_HEALTH!r}.format(port=host.data.port))
"""
_PYINFRA_VERIFY = f"""
from pyinfra import host
from pyinfra.operations import server
server.shell("cat " + host.data.root + "/applied.json && " + {_HEALTH!r}.format(port=host.data.port))
"""
# A small parent, since a child's peak RSS starts at its parent's.
_STOPWATCH = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print("", time.perf_counter() - started, usage.ru_maxrss)
sys.exit(status != 0)
"""
_LIBRARIES = "import click, pydantic, ruamel.yaml; pydantic.create_model('One', field=int)"
_FILL = """
import random, sys, chromadb
(collection,) = [c for c in chromadb.PersistentClient(sys.argv[1]).list_collections() if c.count()]
marks = {"user_id": "sam-h1", "agent_id": "h1", "layer": "l2_fact", "status": "active", "custom": "{}"}
while (start := collection.count()) < int(sys.argv[2]):
    ids = [f"fact-{n}" for n in range(start, min(start + 1000, int(sys.argv[2])))]
    vectors = [[random.random() for _ in range(int(sys.argv[3]))] for _ in ids]
    collection.add(ids, vectors, [marks | {"content": name, "node_id": name} for name in ids], ids)
"""


def run(real=10, few=5, many=50, small=1_000, large=10_000, runs=5):
    def in_turns(*commands, env=None, before=lambda: None):
        rounds = [[before() or _timed(command, env) for command in commands] for _ in range(runs + 1)]
        samples = zip(*rounds[1:], strict=True)  # the first round warms up
        return [tuple(map(statistics.median, zip(*taken, strict=True))) for taken in samples]

    def measure(command, env, before=lambda: None):
        return in_turns(command, env=env, before=before)[0]

    (ours, _), (click, _) = in_turns(
        [Path(sys.executable).with_name("fleetmem"), "--help"], [sys.executable, "-c", "import click"]
    )
    result = f"{ours * 1000:.0f} ms against {click * 1000:.0f} to import click: {ours / click:.1f} times"
    yield Figure("--help", result, "at most 3 times", ours <= 3 * click)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fleet-")))
        fleet = stack.enter_context(real_fleet(folder))
        hosts = stack.enter_context(light_hosts(fleet.ssh, max(real, many)))
        command = [sys.executable, "-m", "fleetmem", "-i", fleet.file, "--state-dir", fleet.state]

        _install(fleet, hosts[:real])
        for job, deploy in (("apply", _PYINFRA_APPLY), ("verify", _PYINFRA_VERIFY)):
            pyinfra = _pyinfra(fleet, hosts[:real], deploy)
            (ours, _), (theirs, _) = in_turns([*command, job], pyinfra, env=fleet.env)
            result = f"{ours:.2f} s against pyinfra's {theirs:.2f}: {theirs / ours:.2f} times as fast"
            yield Figure(f"{job}, {real} real nodes", result, "twice as fast", 2 * ours <= theirs)

        ssh = fleet.link("h1").transport.command("true")
        (one, _), (click, _), (libraries, _), (bare, _) = in_turns(
            [*command, "verify", "--limit", "h1"],
            [sys.executable, "-c", "import click"],
            [sys.executable, "-c", _LIBRARIES],
            ssh,
            env=fleet.env,
        )
        result = f"{one * 1000:.0f} ms against {click * 1000:.0f} to import click: {one / click:.1f} times"
        yield Figure("verify, one host", result, "at most 3.5 times", one <= 3.5 * click)
        floors = (
            f"{libraries * 1000:.0f} ms to load its libraries, {bare * 1000:.0f} ms for a bare ssh round trip"
        )
        yield Figure("verify, one host: its floor", floors)

        bank, times = BankFiles(fleet.data_dir("h1")), {}
        fleet.agent("h1").store("I live in Lisbon.")
        for size in (small, large):
            fleet.run("down", "--limit", "h1")
            fill = [hy_python("2.0.6"), "-c", _FILL, bank.chroma.parent, str(size), str(DIMS)]
            subprocess.run(fill, env={"HOME": str(folder), "ANONYMIZED_TELEMETRY": "False"}, check=True)
            fleet.run("apply", "--limit", "h1")
            verify = [*command, "verify", "--limit", "h1"]
            times["unchanged", size], _ = measure(verify, fleet.env)
            times["changed", size], _ = measure(verify, fleet.env, bank.chroma.touch)
        for kind in ("unchanged", "changed"):
            first, last = times[kind, small], times[kind, large]
            result = f"{first:.2f} to {last:.2f} s: {last / first:.1f} times"
            yield Figure(
                f"verify, {small:,} to {large:,} memories, {kind}", result, "at most twice", last <= 2 * first
            )
        fleet.run("down")

        figures = []
        for count in (few, many):
            with _stand_ins(fleet, hosts[:count]):
                figures.append(measure([*command, "verify"], fleet.env))
        for what, unit, (first, last) in zip(
            ("time", "memory"), ("s", "MiB"), zip(*figures, strict=True), strict=True
        ):
            yield Figure(
                f"verify, {few} to {many} stand-in nodes: {what}",
                f"{first:.2f} to {last:.2f} {unit}: {last / first:.1f} times",
                f"at most {many / few:g} times",
                last * few <= first * many,
            )


def _timed(command, env):
    """Seconds, and peak MiB."""
    timed = [sys.executable, "-S", "-c", _STOPWATCH, *command]
    done = subprocess.run(timed, env=env, cwd="/", input="", capture_output=True, text=True)
    assert done.returncode == 0, (done.stdout + done.stderr)[-3000:]
    seconds, kibibytes = done.stdout.split()[-2:]
    return float(seconds), int(kibibytes) / 1024


def _describe(fleet, hosts):
    fleet.inventory |= {"hosts": {}, "agents": {}}
    for host in hosts:
        fleet.add_host(host.name, [host.name], "2.0.6")
        fleet.inventory["hosts"][host.name]["ssh"] = host.name
    fleet.save()


def _install(fleet, hosts):
    _describe(fleet, hosts)
    fleet.run("apply", "--limit", "h1")
    for host in hosts[1:]:
        fleet.root(host.name).mkdir(mode=0o700)
        Layout(fleet.root(host.name)).environments.symlink_to(Layout(fleet.root("h1")).environments)
    fleet.run("apply")


def _pyinfra(fleet, hosts, deploy):
    def build(folder):
        subprocess.run([find_uv_bin(), "venv", "-q", "--python", sys.executable, folder], check=True)
        install = ["pip", "install", "-q", "--compile-bytecode", "-p", folder, "pyinfra==3.10.0"]
        subprocess.run([find_uv_bin(), *install], check=True)

    known = fleet.folder / "known_hosts"
    host_key = fleet.ssh.host_key.with_suffix(".pub").read_text()
    known.write_text("".join(f"[127.0.0.1]:{host.port} {host_key}" for host in hosts))
    login = {"ssh_hostname": "127.0.0.1", "ssh_user": getpass.getuser(), "ssh_key": str(fleet.ssh.key)}
    login |= {"ssh_known_hosts_file": str(known), "ssh_allow_agent": False, "ssh_look_for_keys": False}
    entries = [
        (h.name, login | {"ssh_port": h.port, "root": str(fleet.root(h.name)), "port": fleet.port(h.name)})
        for h in hosts
    ]
    files = {fleet.folder / "hosts.py": f"hosts = {entries!r}", fleet.folder / "deploy.py": deploy}
    for file, text in files.items():
        file.write_text(text)
    pyinfra = built_once("pyinfra-3.10.0", build) / "bin/pyinfra"
    return [pyinfra, "-y", "--no-wait", "--parallel", str(len(hosts)), *files]


class _Healthy(socketserver.StreamRequestHandler):
    def handle(self):
        for envelope in map(json.loads, self.rfile):
            result = self.server.report if envelope["op"] == "report" else {"changed": False}
            self.wfile.write(json.dumps({"protocol": PROTOCOL_VERSION, "result": result}).encode() + b"\n")


@contextlib.contextmanager
def _stand_ins(fleet, hosts):
    _describe(fleet, hosts)
    with contextlib.ExitStack() as stack:
        for host in load_inventory(fleet.file).hosts.values():
            layout = Layout(host.root)
            shutil.rmtree(layout.root, ignore_errors=True)
            layout.create()
            models = {"runner__llm_model": LLM, "runner__embedder_model": EMBEDDER}
            seen = observation(host.spec, node_pid=os.getpid(), bank__collections=[], **models)
            layout.applied.write_text(seen.installation.model_dump_json())
            stack.enter_context(socket.create_server(("127.0.0.1", host.port)))
            server = stack.enter_context(
                socketserver.UnixStreamServer(str(layout.run / CONTROL_SOCKET), _Healthy)
            )
            server.report = seen.report.model_dump(mode="json")
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
            stack.callback(server.shutdown)
        yield
