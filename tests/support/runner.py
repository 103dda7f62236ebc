"""Drive a real runner as its node would, with the scripted gateway in the meter's place."""

import http.client
import json
import os
import select
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.tools import HY_VERSIONS, hy_python
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]
LAUNCHER = ROOT / "fleetmem/runner/launch.py"
USER, AGENT, DIMS, TOKEN = "sam", "hermes", 256, "meter-token"
TIMEOUT = 180


class Nursery:
    """A process that has the slow libraries imported, and forks runners in a fraction of a second."""

    def __init__(self, version, folder):
        self.version = version
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._process = subprocess.Popen(
                [hy_python(version), "-I", ROOT / "tests/system/runner/nursery.py", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                env={"HOME": str(folder)},
                cwd=folder,
            )

    def ask(self, job, descriptors=()):
        socket.send_fds(self._control, [json.dumps(job).encode()], descriptors)
        return json.loads(self._control.recv(100))

    def read_bank(self, data_dir):
        """Every row, node and edge, from a copy of the stores. Nothing may be writing to them."""
        with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as output:
            shutil.copytree(data_dir / "data", f"{scratch}/data")
            child = _Forked(self, self.ask({"dump": f"{scratch}/data"}, [output.fileno()] * 3))
            wait_until(lambda: child.poll() is not None, "the bank to be read")
            output.seek(0)
            assert child.poll() == 0, output.read().decode()
            return {part: in_order(items) for part, items in json.load(output).items()}

    def close(self):
        self._control.close()
        self._process.wait()


class _Forked:
    def __init__(self, nursery, pid):
        self._nursery, self.pid, self._code = nursery, pid, None

    def poll(self):
        if self._code is None:
            self._code = self._nursery.ask({"poll": self.pid})
        return self._code


def in_order(items):
    return sorted(items, key=lambda item: json.dumps(item, sort_keys=True))


class Runner:
    """One data folder and one socket, and the runner that has them now. `config` may change between starts."""

    def __init__(self, nursery, folder, meter_url, **config):
        self.nursery, self.folder, self.process = nursery, folder, None
        self.log = folder / "runner.log"
        self._address = f"\0fleetmem-test-{uuid.uuid4()}"
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(self._address)
        self._listener.listen(64)
        (folder / "home").mkdir(parents=True, exist_ok=True)
        self.config = {
            "node_pid": os.getpid(),
            "data_dir": str(folder / "bank"),
            "home": str(folder / "home"),
            "mode": "ultra",
            "llm_model": "scripted-chat",
            "embedder_model": "scripted-embedder",
            "dims": DIMS,
            "collection": "agent_memories",
            "intentions": 3,
            "env": {},
            "meter_url": meter_url,
            "meter_token": TOKEN,
            **config,
        }

    @property
    def data_dir(self):
        return Path(self.config["data_dir"])

    def spawn(self, python=None, **wrapping):
        """Returns the first event. With `python`, it is started as a node does it, and not forked."""
        self.close_pipes()
        (their_in, our_in), (our_out, their_out) = os.pipe(), os.pipe()
        listen_fd = self._listener.fileno()
        with self.log.open("ab") as log:
            if python:
                command = [python, "-I", LAUNCHER, str(listen_fd)]
                pipes = {"stdin": their_in, "stdout": their_out, "stderr": log, "pass_fds": [listen_fd]}
                self.process = subprocess.Popen(command, env={}, cwd=self.config["home"], **pipes)
            else:
                job = {"launcher": str(LAUNCHER), **wrapping}
                pid = self.nursery.ask(job, [their_in, their_out, log.fileno(), listen_fd])
                self.process = _Forked(self.nursery, pid)
        os.close(their_in)
        os.close(their_out)
        self._stdin, self._stdout = os.fdopen(our_in, "wb", 0), os.fdopen(our_out, "rb", 0)
        return self._tell(self.config)

    def open(self):
        """Returns the event that follows, or None if the runner died."""
        return self._tell({"open": True})

    def start(self, **how):
        assert (event := self.spawn(**how)) == {"event": "warm"}, (event, self.log.read_text())
        assert (event := self.open()) == {"event": "serving"}, (event, self.log.read_text())
        return self

    def refusal(self, **how):
        event = self.spawn(**how)
        event = self.open() if event == {"event": "warm"} else event
        assert event and event["event"] == "failed", (event, self.log.read_text())
        assert self.exit_code() == 1
        return event

    def _tell(self, line):
        self._stdin.write(json.dumps(line).encode() + b"\n")
        assert select.select([self._stdout], [], [], TIMEOUT)[0], self.log.read_text()
        return json.loads(self._stdout.readline() or "null")

    def exit_code(self):
        wait_until(lambda: self.process.poll() is not None, "the runner to exit")
        return self.process.poll()

    def stop(self):
        os.kill(self.process.pid, signal.SIGTERM)
        assert self.exit_code() == 0, self.log.read_text()

    def kill(self):
        if self.process and self.process.poll() is None:
            os.kill(self.process.pid, signal.SIGKILL)
            self.exit_code()

    def close_pipes(self):
        if self.process:
            self._stdin.close()
            self._stdout.close()

    def close(self):
        self.kill()
        self.close_pipes()
        self._listener.close()

    def send(self, method, path, body=None):
        connection = http.client.HTTPConnection("runner")
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(TIMEOUT)
        connection.sock.connect(self._address)
        connection.request(method, path, None if body is None else json.dumps(body))
        return connection

    def request(self, method, path, body=None):
        """Returns the response, with its body as `.json`."""
        connection = self.send(method, path, body)
        try:
            response = connection.getresponse()
            response.json = json.load(response)
            return response
        finally:
            connection.close()

    def call(self, method, path, body=None):
        response = self.request(method, path, body)
        assert response.status == 200, (response.json, self.log.read_text())
        return response.json

    def attempt(self, kind, body=None, attempt_id=None, **more):
        """Returns the result, with the attempt's id under "id". The attempt is left open."""
        attempt_id, body = attempt_id or uuid.uuid4().hex, body or {}
        request = {"attempt_id": attempt_id, "kind": kind, "user_id": body.get("user_id"), "body": body}
        return {"id": attempt_id, **self.call("POST", "/fleetmem/attempts", request | more)}

    def add(self, data, at=None, user=USER, agent=AGENT, **more):
        memory_at = (at or datetime.now(UTC)).isoformat()
        body = {"data": data, "user_id": user, "agent_id": agent, "memory_at": memory_at}
        return self.attempt("add", body, **more)

    def commit(self, result):
        assert self.call("POST", f"/fleetmem/attempts/{result['id']}/commit") == {}
        return result

    def undo(self, result):
        assert self.call("POST", f"/fleetmem/attempts/{result['id']}/undo") == {}

    def state(self, attempt_id):
        return self.call("GET", f"/fleetmem/attempts/{attempt_id}")

    def store(self, data, **more):
        result = self.add(data, **more)
        assert (result["faults"], result["reply"]["success"]) == ([], True), (result, self.log.read_text())
        return self.commit(result)

    def search(self, query, user=USER, agent=AGENT):
        body = {"query": query, "user_ids": [user]} | ({"agent_ids": [agent]} if agent else {})
        return self.call("POST", "/api/v1/search", body)["memories"]

    def memories(self, user=USER, agent=AGENT):
        body = {"user_id": user, "agent_id": agent, "limit": 10_000}
        return self.call("POST", "/api/v1/list", body)["vdb"]["memories"]

    def facts(self, **namespace):
        return sorted(item["content"] for item in self.memories(**namespace) if item["layer"] == "l2_fact")

    def digest(self, user=USER, agent=AGENT, attempt_id="digest", **more):
        body = {"attempt_id": attempt_id, "user_id": user, "agent_id": agent, **more}
        return self.call("POST", "/fleetmem/digest", body)

    def bank(self):
        return self.nursery.read_bank(self.data_dir)


@pytest.fixture(scope="session")
def runner_nurseries(tmp_path_factory):
    started = {}

    def nursery_of(version):
        if version not in started:
            started[version] = Nursery(version, tmp_path_factory.mktemp("nursery"))
        return started[version]

    yield nursery_of
    for nursery in started.values():
        nursery.close()


@pytest.fixture(scope="module", params=HY_VERSIONS)
def runner_nursery(request, runner_nurseries):
    return runner_nurseries(request.param)


@pytest.fixture
def new_runner(runner_nursery, gateway, tmp_path):
    """`new_runner(**config)` makes a runner that is not yet started. `copy_of` gives it another's bank."""
    made = []

    def make(nursery=runner_nursery, copy_of=None, **config):
        made.append(Runner(nursery, tmp_path / f"runner-{len(made)}", gateway.url, **config))
        if copy_of:
            shutil.copytree(copy_of.data_dir / "data", made[-1].data_dir / "data")
        return made[-1]

    yield make
    for runner in made:
        runner.close()


@pytest.fixture
def lone_runner(new_runner):
    """A serving runner with an empty bank and no node, for each version of Hy-Memory."""
    return new_runner().start()
