"""Reads a stopped bank with Chroma's and Kuzu's own libraries, and none of fleetmem's code."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.tools import hy_python

_READ = """
import json, os, sys, chromadb, kuzu
stores = sys.argv[1]
client = chromadb.PersistentClient(f"{stores}/vector_db", chromadb.Settings(anonymized_telemetry=False))
rows, nodes = [], []
for collection in client.list_collections():
    found = collection.get(include=["metadatas", "documents", "embeddings"])
    for id, fields, text, vector in zip(found["ids"], found["metadatas"], found["documents"], found["embeddings"]):
        rows.append({"content": text, **fields, "id": id, "collection": collection.name, "width": len(vector)})
if os.path.exists(f"{stores}/kuzu_db"):
    graph = kuzu.Connection(kuzu.Database(f"{stores}/kuzu_db", buffer_pool_size=2**28))
    query = "MATCH (m:Memory) RETURN m.user_id, m.agent_id, m.layer, m.content, m.embedding IS NOT NULL"
    nodes = [dict(zip(("user_id", "agent_id", "layer", "content", "has_vector"), row)) for row in graph.execute(query)]
print(json.dumps({"rows": rows, "nodes": nodes}))
"""


def read_stores(stores, version="2.0.6"):
    """`rows` from Chroma and `nodes` from the graph, of a bank's `data` folder or a snapshot's."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(stores, Path(scratch, "data"))  # opening them writes to them
        command = [hy_python(version), "-I", "-c", _READ, copy]
        done = subprocess.run(
            command, env={"HOME": scratch}, cwd=scratch, capture_output=True, text=True, timeout=300
        )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def schemas_in(stores, agent_id):
    nodes = read_stores(stores)["nodes"]
    return [node for node in nodes if node["layer"] == "l6_schema" and node["agent_id"] == agent_id]
