"""Reads a stopped bank with Chroma's and Kuzu's own libraries, and none of fleetmem's code."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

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


_READ_ALL = """
import json, os, sys, chromadb, kuzu
stores, things = sys.argv[1], {}
client = chromadb.PersistentClient(f"{stores}/vector_db", chromadb.Settings(anonymized_telemetry=False))
def plain(fields):
    is_vector = lambda name, value: name.endswith("embedding") and value
    return {n: [float(x) for x in v] if is_vector(n, v) else v for n, v in fields.items() if n[0] != "_"}
for collection in client.list_collections():
    found = collection.get(include=["metadatas", "documents", "embeddings"])
    for id, fields, text, vector in zip(found["ids"], found["metadatas"], found["documents"], found["embeddings"]):
        things[f"row {id}"] = plain({**fields, "text": text, "embedding": vector.tolist()})
if os.path.exists(f"{stores}/kuzu_db"):
    graph = kuzu.Connection(kuzu.Database(f"{stores}/kuzu_db", buffer_pool_size=2**28))
    def name(node):
        keys = ("node_id", "topic_id", "entity_id", "isolation_key")
        return f"{node['_label']} {next(filter(None, map(node.get, keys)))}"
    for [node] in graph.execute("MATCH (n) RETURN n"):
        things[name(node)] = plain(node)
    for a, edge, b in graph.execute("MATCH (a)-[r]->(b) RETURN a, r, b"):
        things.setdefault(f"{edge['_label']} {name(a)} {name(b)}", {})[str(plain(edge))] = True
print(json.dumps(things, default=str))
"""


def everything_in(stores, version="2.0.6"):
    """Every row, node and edge by its name, with all its fields and its vectors."""
    return read_stores(stores, version, _READ_ALL)


def differences(one, other):
    """Between two results of `everything_in`. Vectors may differ in their last digits."""

    def same(a, b):
        return a == (pytest.approx(b, abs=1e-5) if isinstance(a, list) and isinstance(b, list) else b)

    return [f"only one has {name}" for name in one.keys() ^ other.keys()] + [
        f"{name}: {field}"
        for name in one.keys() & other.keys()
        for field in one[name] | other[name]
        if not same(one[name].get(field), other[name].get(field))
    ]


def read_stores(stores, version="2.0.6", script=_READ):
    """`rows` from Chroma and `nodes` from the graph, of a bank's `data` folder or a snapshot's."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(stores, Path(scratch, "data"))  # opening them writes to them
        command = [hy_python(version), "-I", "-c", script, copy]
        done = subprocess.run(
            command, env={"HOME": scratch}, cwd=scratch, capture_output=True, text=True, timeout=300
        )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def schemas_in(stores, agent_id):
    nodes = read_stores(stores)["nodes"]
    return [node for node in nodes if node["layer"] == "l6_schema" and node["agent_id"] == agent_id]
