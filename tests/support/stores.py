"""The vector stores, a real Chroma server among them, and what each holds by its own library's account."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

from tests.support.tools import hy_python
from tests.support.waiting import free_port, is_listening, wait_until

QDRANT_URL = os.environ.get("QDRANT_URL")  # for anyone who has a server. Each test leaves a collection on it.
STORES = ["chroma", "qdrant", "faiss", "chroma-server", *["qdrant-server"] * bool(QDRANT_URL)]

_READ = """
import json, sqlite3, sys
from array import array
from urllib.parse import urlsplit
kind, folder, url, name = sys.argv[1:]
if kind == "chroma":
    import chromadb
    server = urlsplit(url)
    client = chromadb.HttpClient(server.hostname, server.port) if url else chromadb.PersistentClient(folder)
    found = client.get_collection(name).get(include=["metadatas", "embeddings"])
    rows = zip(found["ids"], found["metadatas"], found["embeddings"].tolist())
elif kind == "qdrant":
    from qdrant_client import QdrantClient
    client = QdrantClient(url, port=None) if url else QdrantClient(path=folder)
    flat = lambda value: "" if value is None else json.dumps(value) if isinstance(value, (list, dict)) else value
    points, _ = client.scroll(name, limit=10**6, with_vectors=True)
    rows = [(point.id, {key: flat(value) for key, value in point.payload.items()}, point.vector) for point in points]
else:  # FAISS lives in the runner's memory alone
    found = sqlite3.connect(f"{folder}/fleetmem_rows.db").execute("SELECT id, fields, vector FROM rows")
    rows = [(id, json.loads(fields), array("f", vector).tolist()) for id, fields, vector in found]
print(json.dumps({id: {**row, "embedding": vector, "fleetmem_stamp": None} for id, row, vector in rows}))
"""


class ChromaServer:
    def __init__(self, folder):
        self.folder, self.port, self.process = Path(folder), free_port(), None
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        program = hy_python("2.0.6").with_name("chroma")
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [program, "run", "--path", "data", "--host", "127.0.0.1", "--port", str(self.port)],
                env={"HOME": str(self.folder), "ANONYMIZED_TELEMETRY": "False"},
                cwd=self.folder,
                stdout=log,
                stderr=log,
            )
        wait_until(lambda: is_listening(self.port), "the Chroma server")

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def kill(self):
        self.process.kill()
        self.process.wait()


def use_store(fleet, store, server=None):
    """Edits the inventory."""
    kind, _, is_server = store.partition("-")
    sidecar = fleet.inventory["sidecar"]
    sidecar["store"] = {"kind": kind} | (
        {"url": server.url if kind == "chroma" else QDRANT_URL} if is_server else {}
    )
    for host in fleet.inventory["hosts"].values():
        own = host.setdefault("sidecar", {})
        host["python"] = str(hy_python(own.get("version", sidecar["version"]), with_stores=True))
        own.setdefault("collection", f"memories-{uuid.uuid4().hex[:8]}")


@contextmanager
def server_for(store, folder):
    """None for a store that needs none of ours."""
    server = ChromaServer(folder) if store == "chroma-server" else None
    try:
        if server:
            server.start()
        yield server
    finally:
        if server:
            server.kill()


def rows_in_store(fleet, host="atlas"):
    """By id, each with its vector. Nothing may be writing."""
    sidecar = fleet.inventory["sidecar"] | fleet.inventory["hosts"][host].get("sidecar", {})
    store, name = sidecar["store"], f"{sidecar['collection']}_{sidecar['embedder']['dims']}"
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(fleet.data_dir(host) / "data/vector_db", Path(scratch, "copy"))
        command = [
            hy_python("2.0.6", with_stores=True),
            "-I",
            "-c",
            _READ,
            store["kind"],
            copy,
            store.get("url", ""),
            name,
        ]
        env = {"HOME": scratch, "ANONYMIZED_TELEMETRY": "False"}
        done = subprocess.run(command, env=env, cwd=scratch, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
