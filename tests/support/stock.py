"""A stock Hy-Memory sidecar, started as a user would by hand."""

import json
import subprocess
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from tests.support.tools import hy_python
from tests.support.waiting import free_port, is_listening, wait_until

LLM, EMBEDDER, DIMS, KEY = "scripted-chat", "scripted-embedder", 256, "sk-stock-0123456789"

_DIGEST = """
import json, sys
from hy_memory import server
client = server._get_client()
digest = client.evolve if hasattr(client, "evolve") else client.digest
result = digest(sys.argv[1], agent_id=sys.argv[2])
client.close()
with open(sys.argv[3], "w") as file:
    json.dump(result, file, default=str)
"""


class StockSidecar:
    """`python -m hy_memory.server` in ultra mode, with everything under `home`.

    `env` is laid over healthy settings, and None unsets a variable. It may be changed between starts.
    """

    def __init__(self, version, home, gateway_url, env=None, port=None):
        self.version = version
        self.python = hy_python(version)
        self.home = Path(home)
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.output = self.home / "sidecar.out"
        self.process = None
        # A module that fails to import comes first on the path, so tiktoken never downloads its tables.
        offline = self.home / "offline"
        offline.mkdir(parents=True, exist_ok=True)
        (offline / "tiktoken.py").write_text("raise ImportError('tiktoken is off')\n")
        self.env = {
            "HOME": str(self.home),
            "PATH": "/usr/bin:/bin",
            "PYTHONPATH": str(offline),
            "ANONYMIZED_TELEMETRY": "False",
            "OPENAI_BASE_URL": gateway_url,  # Where it turns when a test unsets a URL below.
            "MEMORY_MODE": "ultra",
            "MEMORY_LLM_MODEL": LLM,
            "MEMORY_LLM_BASE_URL": gateway_url,
            "MEMORY_LLM_API_KEY": KEY,
            "MEMORY_EMBEDDER_MODEL": EMBEDDER,
            "MEMORY_EMBEDDER_BASE_URL": gateway_url,
            "MEMORY_EMBEDDER_API_KEY": KEY,
            "MEMORY_EMBEDDING_DIMS": str(DIMS),
            "MEMORY_EMBEDDER_TIMEOUT": "60",
            "MEMORY_EMBED_BATCH_WINDOW_MS": "10",
            **(env or {}),
        }

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    @property
    def pid(self):
        return self.process.pid

    @property
    def data_dir(self):
        return Path(self.env.get("MEMORY_DATA_DIR") or self.home / ".hy_memory")

    def start(self, wait=True):
        self.process = self._spawn("-m", "hy_memory.server", "--port", str(self.port))
        return self.wait_until_ready() if wait else self

    def wait_until_ready(self):
        try:
            wait_until(self._listens, f"the stock {self.version} sidecar to listen", timeout=180)
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self):
        """SIGTERM, then SIGKILL. 1.2.21 deadlocks on SIGTERM, so it gets no grace."""
        if self.process and self.process.poll() is None:
            self.process.terminate()
            try:
                self.process.wait(0 if self.version.startswith("1.") else 20)
            except subprocess.TimeoutExpired:
                self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def add(self, data, user_id="sam", agent_id="hermes", **more):
        """Write text or messages. `agent_id=None` leaves it out."""
        scope = {"user_id": user_id} | ({"agent_id": agent_id} if agent_id else {})
        return self.post("add", {"data": data, **scope, **more})

    def search(self, query, user_id="sam", agent_id="hermes", **more):
        return self.post("search", {"query": query, "user_id": user_id, "agent_ids": [agent_id], **more})

    def list(self, user_id="sam", agent_id="hermes", **more):
        return self.post("list", {"user_id": user_id, "agent_id": agent_id, "limit": 10_000, **more})

    def facts(self, user_id="sam", agent_id="hermes"):
        """The texts of a namespace's active facts, sorted."""
        memories = self.list(user_id, agent_id)["vdb"]["memories"]
        return sorted(memory["content"] for memory in memories if memory["layer"] == "l2_fact")

    def post(self, route, body):
        request = urllib.request.Request(
            f"{self.url}/api/v1/{route}", json.dumps(body).encode(), {"Content-Type": "application/json"}
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=180) as reply:
            return json.load(reply)

    def digest(self, user_id="sam", agent_id="hermes"):
        """Run the stock digest on the data folder, as a cron script does. The sidecar must be stopped."""
        assert self.process is None or self.process.poll() is not None, "stop the sidecar first"
        result = self.home / "digest.json"
        process = self._spawn("-c", _DIGEST, user_id, agent_id, str(result))
        try:
            assert process.wait(300) == 0, self.output.read_text()[-3000:]
        finally:
            process.kill()
        return json.loads(result.read_text())

    def _spawn(self, *arguments):
        with self.output.open("ab") as output:
            return subprocess.Popen(
                [self.python, *arguments],
                env={name: str(value) for name, value in self.env.items() if value is not None},
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

    def _listens(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"the stock sidecar exited:\n{self.output.read_text()[-3000:]}")
        return is_listening(self.port)


@pytest.fixture
def stock(gateway, tmp_path):
    """`stock(version, env=None)` starts a sidecar on the `gateway` fixture, and stops it after the test."""
    sidecars = []

    def start(version, env=None):
        sidecars.append(StockSidecar(version, tmp_path / f"stock-{len(sidecars)}", gateway.url, env))
        return sidecars[-1].start()

    yield start
    for sidecar in sidecars:
        sidecar.stop()
