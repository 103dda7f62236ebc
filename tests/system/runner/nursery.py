"""Runs in Hy-Memory's environment. It imports the slow libraries once, then forks for each job.

A job starts the real launcher, perhaps on stores that are wrapped to fail, or reads a bank with no help
from the runner.
"""

import functools
import gc
import itertools
import json
import os
import re
import runpy
import signal
import socket
import sys
import traceback

os.environ["ANONYMIZED_TELEMETRY"] = "False"

import chromadb
import chromadb.api.rust
import kuzu
import langdetect
import openai.resources  # noqa: F401
import sklearn.cluster  # noqa: F401
from chromadb.api.models.Collection import Collection


def wrap_stores(kill_after, countdown):
    """`countdown` is a file: each change takes a byte off it, and the one that takes the last fails."""
    changes = itertools.count(1)

    def wrap(owner, name, is_change):
        original = getattr(owner, name)

        @functools.wraps(original)
        def wrapped(*args, **kwargs):
            number = next(changes) if is_change(*args) else 0
            if number and countdown and (left := os.path.getsize(countdown)):
                os.truncate(countdown, left - 1)
                if left == 1:
                    raise OSError("No space left on device")
            result = original(*args, **kwargs)
            if number == kill_after:
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        setattr(owner, name, wrapped)

    for name in ("add", "upsert", "update", "delete"):
        wrap(Collection, name, lambda *_: True)
    wrap(kuzu.Connection, "execute", lambda _, text, *__: re.search(r"\b(CREATE|MERGE|SET|DELETE) ", text))


def record_network(path):
    def record(event, arguments):
        if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
            address = arguments if event == "socket.getaddrinfo" else arguments[1]
            with open(path, "a") as file:
                print(json.dumps(list(address[:2]), default=bytes.decode), file=file)

    sys.addaudithook(record)


def launch(launcher, listen_fd, kill_after=None, countdown=None, network_log=None, first_on_path=None):
    if kill_after or countdown:
        wrap_stores(kill_after, countdown)
    if network_log:
        record_network(network_log)
    if first_on_path:
        sys.path.insert(0, first_on_path)
    sys.argv = [launcher, str(listen_fd)]
    runpy.run_path(launcher, run_name="__main__")


def dump(stores):
    bank = {"rows": [], "nodes": [], "edges": []}
    for collection in chromadb.PersistentClient(f"{stores}/vector_db").list_collections():
        found = collection.get(include=["metadatas", "documents", "embeddings"])
        for row, text, vector in zip(
            found["metadatas"], found["documents"], found["embeddings"], strict=True
        ):
            bank["rows"].append({**row, "document": text, "vector": [round(x, 4) for x in vector.tolist()]})
    if os.path.exists(f"{stores}/kuzu_db"):
        graph = kuzu.Connection(kuzu.Database(f"{stores}/kuzu_db"))

        def plain(item):
            return {key: value for key, value in item.items() if key == "_label" or key[0] != "_"}

        names = {}
        for (table,) in graph.execute("CALL show_tables() WHERE type = 'NODE' RETURN name").get_all():
            for (node,) in graph.execute(f"MATCH (n:{table}) RETURN n").get_all():
                bank["nodes"].append(plain(node))
                names[str(node["_id"])] = f"{table} {list(node.values())[2]}"  # its primary key
        for (table,) in graph.execute("CALL show_tables() WHERE type = 'REL' RETURN name").get_all():
            for a, edge, b in graph.execute(f"MATCH (a)-[r:{table}]->(b) RETURN id(a), r, id(b)").get_all():
                bank["edges"].append({"from": names[str(a)], "to": names[str(b)], **plain(edge)})
    print(json.dumps(bank, default=str), flush=True)


def work(job, descriptors):
    try:
        for target, descriptor in enumerate(descriptors[:3]):
            os.dup2(descriptor, target)
            os.close(descriptor)
        if "dump" in job:
            dump(job["dump"])
        else:
            launch(listen_fd=descriptors[3], **job)
    except BaseException:  # noqa: BLE001
        traceback.print_exc()
        os._exit(70)
    os._exit(0)


def main(control):
    langdetect.detect("This loads its tables.")
    gc.freeze()
    while (received := socket.recv_fds(control, 65536, 4))[0]:
        job, descriptors = json.loads(received[0]), received[1]
        if "poll" in job:
            pid, status = os.waitpid(job["poll"], os.WNOHANG)
            answer = os.waitstatus_to_exitcode(status) if pid else None
        elif not (answer := os.fork()):
            control.close()
            work(job, descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
        control.send(json.dumps(answer).encode())


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])))
