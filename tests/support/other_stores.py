"""Banks made by the real Mnemosyne and Runtime Memory, and Hindsight's list of memories on loopback."""

import contextlib
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from uv import find_uv_bin

from tests.support.tools import built_once, run_installer

_MNEMOSYNE = """
from mnemosyne.core.canonical import CanonicalStore
from mnemosyne.core.memory import Mnemosyne
from mnemosyne.core.triples import TripleStore
from pathlib import Path
db = Path("mnemosyne.db").absolute()
one, two = Mnemosyne("one", db), Mnemosyne("two", db)
one.remember("The kettle is copper.", scope="global", importance=0.3)
two.remember("The kettle is copper.", scope="global", importance=0.3)
one.remember("The router password is on the fridge.", importance=0.9)
one.remember("The weather is dull.", importance=0.4)
old = one.remember("The printer is broken.", scope="global")
one.invalidate(old, one.remember("The printer is mended.", scope="global"))
one.remember("The lift is closed.", scope="global", valid_until="2020-01-01T00:00:00")
one.remember("[USER] Good morning! The ferry is late.", scope="global")
for city in ("Bergen", "Oslo"):
    CanonicalStore(db).remember("default", "identity", "city", f"The home town is {city}.")
TripleStore(db).add("walrus", "runs_on", "ZFS")
one.export_to_file("mnemosyne.json")
"""
_RUNTIME_MEMORY = """
import asyncio
from runtime_memory.core.models import Memory, MemoryCategory
from runtime_memory.core.storage import MemoryStorage
async def main():
    storage = MemoryStorage("memories.db")
    await storage.initialize()
    def memory(content, **more):
        return storage.create(Memory(content=content, category=MemoryCategory.GENERAL, **more))
    old = await memory("The linter is flake8.", project="ledger")
    await memory("The linter is ruff.", project="ledger", supersedes=old.id)
    await storage.archive((await memory("The branch is frozen.", project="ledger")).id)
    await memory("The mascot is an otter.", project="game")
    await storage.close()
asyncio.run(main())
"""


def _run(folder, *arguments):
    def build(environment):
        uv, what = find_uv_bin(), "Mnemosyne and Runtime Memory"
        run_installer(what, uv, "venv", "--python", sys.executable, environment)
        packages = ("mnemosyne-memory==3.15.1", "runtime-memory==4.0.1")
        run_installer(what, uv, "pip", "install", "-p", environment / "bin/python", *packages)

    program, *rest = arguments
    command = [built_once("other-stores", build) / "bin" / program, *rest]
    env = {"HOME": str(folder), "HF_HUB_OFFLINE": "1", "RUNTIME_MEMORY_DB": str(folder / "memories.db")}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


def mnemosyne_bank(folder):
    """Its database and its export."""
    _run(folder, "python", "-c", _MNEMOSYNE)
    return folder / "mnemosyne.db", folder / "mnemosyne.json"


def runtime_memory_bank(folder):
    """Its database and its export."""
    _run(folder, "python", "-c", _RUNTIME_MEMORY)
    _run(folder, "mem", "export", "runtime.json", "--format", "json")
    return folder / "memories.db", folder / "runtime.json"


def hindsight_items(facts):
    """As Hindsight 1.1.0 lists them: newest first, and each again as an observation."""
    items = []
    for number, fact in enumerate(facts):
        at = f"2026-07-{number + 1:02}T10:00:00+00:00"
        world = {"id": f"w{number}", "text": fact, "fact_type": "world", "mentioned_at": at, "state": "valid"}
        seen = {"id": f"o{number}", "text": f"It seems: {fact}", "fact_type": "observation"}
        items = [world | seen | {"source_memory_ids": [world["id"]]}, world, *items]
    return items


@contextlib.contextmanager
def hindsight_server(items, key):
    """Yields the URL of its bank. It gives three items a page, whatever was asked for."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            if self.headers["Authorization"] != f"Bearer {key}":
                return self.send_error(401)
            if url.path != "/v1/default/banks/hermes/memories/list":
                return self.send_error(404)
            offset = int(parse_qs(url.query)["offset"][0])
            self.send_response(200)
            self.end_headers()
            return self.wfile.write(
                json.dumps({"items": items[offset : offset + 3], "total": len(items)}).encode()
            )

    with serving_http(Handler) as url:
        yield f"{url}/v1/default/banks/hermes"


@contextlib.contextmanager
def serving_http(handler):
    """Yields its URL, on loopback."""
    quiet = type("Quiet", (handler,), {"log_message": lambda *_: None})
    with ThreadingHTTPServer(("127.0.0.1", 0), quiet) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
