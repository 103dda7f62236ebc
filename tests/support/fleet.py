"""Drives real nodes on this machine through the real commands, as a user and their agents would."""

import contextlib
import http.client
import json
import os
import secrets
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from fleetmem.controller.fleet import Fleet
from fleetmem.demo.gateway import ScriptedGateway
from fleetmem.host.layout import Layout
from fleetmem.inventory.load import load_inventory
from fleetmem.node.keyring import runtime_file
from fleetmem.protocol.requests import GetReport, ListWrites
from tests.support.tools import hy_python
from tests.support.waiting import free_port, wait_until

KEY = "sk-fleet-5ecret \\ \"q\" 'q' $HOME %s #x"
KEY_MARK = "sk-fleet-5ecret"  # the part that no quoting changes
LLM, EMBEDDER, DIMS = "scripted-chat", "scripted-embedder", 256


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def text(self):
        return self.out + self.err


@dataclass
class Reply:
    status: int
    headers: dict
    json: dict


def request(port, method, path, body=None, headers=None, timeout=180):
    payload = body if isinstance(body, bytes) or body is None else json.dumps(body).encode()
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=timeout)) as connection:
        connection.request(method, path, payload, {"Content-Type": "application/json", **(headers or {})})
        reply = connection.getresponse()
        return Reply(reply.status, dict(reply.getheaders()), json.loads(reply.read()))


def bearer(token):
    return {"Authorization": f"Bearer {token}"} if token else {}


class Agent:
    """A client of the gate, in one namespace."""

    def __init__(self, port, user_id, agent_id, token=None):
        self.port, self.user_id, self.agent_id, self.token = port, user_id, agent_id, token

    def post(self, route, body, headers=None):
        return request(self.port, "POST", f"/api/v1/{route}", body, bearer(self.token) | (headers or {}))

    def say(self, text, headers=None, **more):
        """Returns the acknowledgement."""
        turn = [{"role": "user", "content": text}, {"role": "assistant", "content": "Noted."}]
        reply = self.post(
            "add", {"messages": turn, "user_id": self.user_id, "agent_id": self.agent_id} | more, headers
        )
        assert reply.status == 200 and reply.json["success"], reply
        return reply.json

    def store(self, text, **more):
        """Returns Hy-Memory's own reply."""
        reply = self.say(text, {"Prefer": "wait=150"}, **more)
        assert not reply.get("queued"), reply
        return reply

    def search(self, query):
        return self.post(
            "search", {"query": query, "user_ids": [self.user_id], "agent_ids": [self.agent_id]}
        ).json

    def recall(self, query):
        """The current text of each stored hit."""
        found = wait_until(
            lambda: not (reply := self.search(query)).get("degraded") and reply, "a full search"
        )
        hits = [hit for group in found["memories"].values() for hit in group if not hit.get("pending")]
        return "\n".join((hit.get("evolution_chain") or [hit])[0]["content"] for hit in hits)

    def memories(self):
        body = {"user_id": self.user_id, "agent_id": self.agent_id, "limit": 10_000}
        listed = wait_until(lambda: (reply := self.post("list", body)).status == 200 and reply, "a listing")
        return listed.json["vdb"]["memories"]

    def facts(self):
        return sorted(memory["content"] for memory in self.memories() if memory["layer"] == "l2_fact")

    def delete(self, fact):
        (memory_id,) = [memory["memory_id"] for memory in self.memories() if memory["content"] == fact]
        return request(self.port, "DELETE", f"/api/v1/memories/{memory_id}")


class LocalFleet:
    """`hosts` maps each host to its agents. Edit `inventory` and `policies` freely: every command saves them."""

    def __init__(self, folder, gateway, version="2.0.6", hosts=None, mode="ultra"):
        self.folder, self.gateway = Path(folder), gateway
        self.file = self.folder / "inventory.yaml"
        self.state = self.folder / "state"
        self.env = {"HOME": str(self.folder / "home"), "PATH": os.environ["PATH"], "GATEWAY_KEY": KEY}
        self.program = [sys.executable, "-m", "fleetmem"]
        self.outputs = []
        self.policies = {}
        self._roots = set()
        self._started = []
        self.inventory = {
            "version": 1,
            "user": "sam",
            "sidecar": {
                "version": version,
                "mode": mode,
                "llm": {"model": LLM, "base_url": gateway.url, "api_key": "env:GATEWAY_KEY"},
                "embedder": {"model": EMBEDDER, "dims": DIMS},
            },
            "hosts": {},
            "agents": {},
        }
        (self.folder / "home").mkdir(parents=True, exist_ok=True)
        for host, agents in (hosts or {"atlas": ["ops", "main"]}).items():
            self.add_host(host, agents, version)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.kill()
            process.wait()
        for root in self._roots:
            self._kill_node_in(root)
            if held := runtime_file(root):
                held.unlink(missing_ok=True)

    def add_host(self, name, agents, version):
        self.inventory["hosts"][name] = {
            "supervisor": "process",
            "root": str(self.folder / name),
            "port": free_port(),
            "python": str(hy_python(version)),
        }
        if version != self.inventory["sidecar"]["version"]:
            self.inventory["hosts"][name]["sidecar"] = {"version": version}
        self.inventory["agents"] |= {agent: {"host": name} for agent in agents}

    def save(self):
        self._roots |= {self.root(name) for name, host in self.inventory["hosts"].items() if "root" in host}
        for file, content in [(self.file, self.inventory)] + [
            (self.folder / "policies" / f"{name}.yaml", policy) for name, policy in self.policies.items()
        ]:
            text = json.dumps(content, indent=1)
            if not file.exists() or file.read_text() != text:
                file.parent.mkdir(exist_ok=True)
                file.write_text(text)

    def start(self, *arguments, **options):
        """A command that runs in the background, and is killed with the fleet."""
        self.save()
        command = [
            *self.program,
            "-i",
            self.file,
            "--state-dir",
            self.state,
            *map(str, arguments),
        ]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self._started.append(
            subprocess.Popen(command, env=self.env, cwd=self.folder, text=True, **pipes | options)
        )
        return self._started[-1]

    def finish(self, process, expect=0):
        out, err = process.communicate(timeout=500)
        result = Result(process.returncode, out, err)
        self.outputs.append(result.text)
        assert "Traceback" not in err, err
        arguments = process.args[len(self.program) + 4 :]
        assert expect in (None, result.code), f"{arguments} exited {result.code}:\n{result.text}"
        return result

    def run(self, *arguments, expect=0):
        """`expect=None` takes any exit code."""
        return self.finish(self.start(*arguments), expect)

    def checks(self, *arguments, expect=None):
        """`verify`'s verdicts on hosts, by check name; the worst of each."""
        order = ["pass", "warn", "unknown", "fail"]
        found = self.run("verify", "--json", *arguments, expect=expect).json["checks"]
        return {
            check["check"]: check for check in sorted(found, key=lambda check: order.index(check["status"]))
        }

    def root(self, host="atlas"):
        return Path(self.inventory["hosts"][host]["root"])

    def data_dir(self, host="atlas"):
        return Path(self.inventory["hosts"][host].get("data_dir") or self.root(host) / "bank")

    def port(self, host="atlas"):
        return self.inventory["hosts"][host]["port"]

    def agent(self, name):
        entry = self.inventory["agents"][name]
        ids = entry.get("user_id", f"sam-{name}"), entry.get("agent_id", name)
        return Agent(
            self.port(entry["host"]), *ids, self.env.get(entry.get("token", "").removeprefix("env:"))
        )

    def give_token(self, agent, token=None):
        """Sets or replaces it in the inventory and at its source, and returns it."""
        variable = f"{agent.upper()}_TOKEN"
        self.inventory["agents"][agent]["token"] = f"env:{variable}"
        self.env[variable] = token or f"tok/{secrets.token_hex(12)}+="
        return self.env[variable]

    def link(self, host="atlas"):
        """For polling, where starting a command each time would be too slow."""
        inventory = load_inventory(self.file)
        return Fleet(inventory).link(inventory.hosts[host])

    def report(self, host="atlas"):
        return self.link(host).call(GetReport())

    def wait_for(self, condition, what, host="atlas", timeout=180):
        """Returns the first report for which the condition holds."""
        link = self.link(host)
        return wait_until(
            lambda: (report := link.observe().report) and condition(report) and report, what, timeout
        )

    def drain(self, host="atlas", timeout=180):
        return self.wait_for(
            lambda r: r.state == "serving" and not r.journal.queued, "an empty queue", host, timeout
        )

    def write(self, acknowledgement, host="atlas"):
        return self.link(host).call(ListWrites(id=acknowledgement["request_id"])).writes[0]

    def ended(self, acknowledgement, host="atlas"):
        """Waits for a write to leave the queue, and returns it."""
        waiting = ("queued", "delivering")
        return wait_until(
            lambda: (w := self.write(acknowledgement, host)).state not in waiting and w, "the write's end"
        )

    def kill_node(self, host="atlas"):
        self._kill_node_in(self.root(host))

    def kill_runner(self, host="atlas"):
        os.kill(self.wait_for(lambda report: report.runner_pid, "a runner", host).runner_pid, signal.SIGKILL)

    def _kill_node_in(self, root):
        """Finds the node by its lock in this fleet's own root, so that no other process can be hit."""
        pid = _flock_holder(Layout(root).node_lock)
        if pid is None:
            return
        with contextlib.suppress(psutil.NoSuchProcess):
            node = psutil.Process(pid)
            family = [node, *node.children()]
            node.kill()
            wait_until(lambda: not any(map(is_running, family)), "the node and its runners to end")


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _flock_holder(path):
    if not path.exists():
        return None
    found = path.stat()
    file = f"{os.major(found.st_dev):02x}:{os.minor(found.st_dev):02x}:{found.st_ino}"
    locks = (line.split() for line in Path("/proc/locks").read_text().splitlines())
    return next(
        (int(lock[4]) for lock in locks if lock[1] == "FLOCK" and lock[3:6:2] == ["WRITE", file]), None
    )


@contextlib.contextmanager
def running_fleet(folder, **options):
    """An applied fleet with a gateway of its own, for a fixture that several tests share."""
    with (
        ScriptedGateway(keys=[KEY], port=free_port()) as gateway,
        LocalFleet(folder, gateway, **options) as fleet,
    ):
        fleet.run("apply")
        yield fleet


@pytest.fixture
def make_fleet(gateway, tmp_path):
    """`make_fleet(version=..., hosts=..., mode=...)` gives a fleet that has not been applied yet."""
    with contextlib.ExitStack() as fleets:
        numbers = iter(range(100))
        yield lambda **options: fleets.enter_context(
            LocalFleet(tmp_path / f"fleet-{next(numbers)}", gateway, **options)
        )
