"""A fleet whose agents are the real Hermes."""

import contextlib
import json
import sqlite3
import subprocess
import time
from pathlib import Path

from fleetmem.demo.gateway import ScriptedGateway
from fleetmem.host.hermes import keys
from tests.support.fleet import KEY, LocalFleet
from tests.support.hermes_model import ANSWER, ChatModel
from tests.support.hermes_tools import hermes_program
from tests.support.waiting import free_port

AGENT_KEY = "sk-agent-5ecret \\ \"q\" 'q' $HOME `id` %s #x"
AGENT_KEY_MARK = "sk-agent-5ecret"  # the part that no quoting changes


def offline(scratch):
    """Hermes looks up public catalogues when it starts. A proxy that is not there keeps it on this machine."""
    nowhere = f"http://127.0.0.1:{free_port()}"
    return {
        "HERMES_DISABLE_LAZY_INSTALLS": "1",
        "TIRITH_ENABLED": "false",
        "HTTP_PROXY": nowhere,
        "HTTPS_PROXY": nowhere,
        "NO_PROXY": "127.0.0.1,localhost",
        "TMPDIR": str(scratch),
    }


class HermesFleet(LocalFleet):
    """Every agent has the profile `assistant`, which is `profile`. Without `sidecar`, it has no provider."""

    def __init__(self, folder, gateway, model, sidecar=True, **options):
        super().__init__(folder, gateway, **options)
        self.model, self.user_home = model, self.folder / "home"
        self.env |= offline(self.user_home) | {"AGENT_KEY": AGENT_KEY}
        self.profile = {
            "hermes": str(hermes_program()),
            "model": {"name": "scripted-agent", "base_url": model.url, "api_key": "env:AGENT_KEY"},
            "config": {"model": {"context_length": 128_000}},
        }
        self.inventory["profiles"] = {"assistant": self.profile}
        for agent in self.inventory["agents"].values():
            agent["profile"] = "assistant"
        if not sidecar:
            self.profile["provider"] = "none"
            for name, host in self.inventory["hosts"].items():
                self.inventory["hosts"][name] = {"sidecar": "none", "root": host["root"]}

    def __exit__(self, *_):
        super().__exit__()
        for home in (self.user_home / ".hermes", *self.user_home.glob(".hermes/profiles/*")):
            keys.erase(str(home))

    def home(self, agent):
        return self.user_home / ".hermes/profiles" / agent

    def tell(self, agent, text):
        """One run of `hermes -z`. Returns the last request that it sent to its model."""
        self.model.heard.clear()
        assert self.run("exec", agent, "--", "hermes", "-z", text).out.strip() == ANSWER
        return self.model.last_turn

    def chat(self, agent, text):
        """The same through `hermes chat`, which waits for the MCP servers to start. `-z` does not."""
        self.model.heard.clear()
        assert ANSWER in self.run("exec", agent, "--", "hermes", "chat", "--quiet", "--query", text).out
        return self.model.last_turn

    def verdicts(self, agent, *arguments):
        found = self.run("verify", "--json", *arguments, expect=None).json["checks"]
        return {check["check"]: check for check in found if check["agent"] == agent}

    def files_with(self, text):
        files = (file for file in self.folder.rglob("*") if file.is_file() and not file.is_symlink())
        return [file for file in files if text.encode() in file.read_bytes()]


def record_turns(home, session, source, turns, ago):
    """Adds a session to a state.db that the real Hermes made, as if it had run `ago` seconds back."""
    at = time.time() - ago
    with contextlib.closing(sqlite3.connect(Path(home, "state.db"))) as database, database:
        database.execute(
            "INSERT INTO sessions (id, source, started_at) VALUES (?, ?, ?)", (session, source, at)
        )
        for number, said in enumerate(turns):
            database.executemany(
                "INSERT INTO messages (session_id, role, content, timestamp) VALUES (?, ?, ?, ?)",
                [(session, "user", said, at + number), (session, "assistant", ANSWER, at + number)],
            )


@contextlib.contextmanager
def hermes_fleet(folder, **options):
    """Not yet applied. Its models are `fleet.gateway` for the sidecar and `fleet.model` for the agents."""
    with (
        ScriptedGateway(keys=[KEY], port=free_port()) as gateway,
        ChatModel() as model,
        HermesFleet(folder, gateway, model, **options) as fleet,
    ):
        yield fleet


def in_one_process(fleet, runtime, turns):
    """Has Hermes's own code serve these turns, each an agent, a context and its words. Returns what it recalled."""
    homes = json.dumps([(str(fleet.home(agent)), context, said) for agent, context, said in turns])
    code = Path(__file__).with_name("one_process.py").read_text()
    env = {"HOME": fleet.env["HOME"], "TURNS": homes, "HY_MEMORY_USER_ID": "sam-ops"} | offline(
        fleet.user_home
    )
    done = subprocess.run(
        [*runtime, f"exec({code!r}, dict(__name__='__main__'))"], env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.JSONDecoder().raw_decode(done.stdout)[0]
