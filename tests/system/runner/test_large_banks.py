"""Banks beyond the limits of Chroma's calls, and of Hy-Memory's own."""

import json
import subprocess

import pytest

from fleetmem.demo.faults import NotJson
from fleetmem.demo.gateway import topic_facts
from tests.support.runner import AGENT, ROOT, USER
from tests.support.tools import hy_python

FILL = """
import json, random, sys, uuid
import chromadb

[rows] = chromadb.PersistentClient(sys.argv[1], chromadb.Settings(anonymized_telemetry=False)).list_collections()
count, like = int(sys.argv[2]), json.loads(sys.argv[3])
for start in range(0, count, 5000):
    ids = [str(uuid.uuid4()) for _ in range(min(5000, count - start))]
    vectors = [[random.gauss(0, 1) for _ in range(int(rows.name.split("_")[-1]))] for _ in ids]
    made = [{"node_id": i, "content": i, "memory_at": start + n + 1, **like} for n, i in enumerate(ids)]
    rows.add(ids=ids, embeddings=vectors, metadatas=made)
"""
COPY_SCHEMA = """
import sys, kuzu

graph = kuzu.Connection(kuzu.Database(sys.argv[1]))
[[schema]] = graph.execute("MATCH (m:Memory {layer: 'l6_schema'}) RETURN m").get_all()
like = {key: value for key, value in schema.items() if isinstance(value, str) and key not in ("node_id", "_label")}
copied = ", ".join(f"{key}: ${key}" for key in like)
graph.execute(f"UNWIND range(1, 10000) AS n CREATE (:Memory {{node_id: cast(n AS STRING), {copied}}})", like)
"""
STATEMENTS = """
import pathlib, resource, sys
from fleetmem.runner.stores.kuzu_graph import Graph

graph, peaks = Graph(pathlib.Path(sys.argv[1], "graph")), []
graph.rows("CREATE NODE TABLE Thing(name STRING PRIMARY KEY)")
for count in (500, 5000):
    for _ in range(count):
        graph.rows("MATCH (thing:Thing {name: $name}) RETURN thing.name", name="a")
    peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
print(peaks[1] - peaks[0])
"""
EDGES = r"""
import pathlib, re, sys
from fleetmem.runner.stores.kuzu_graph import Graph
from fleetmem.runner.stores.kuzu_images import all_edges, edges_between

graph, memory = Graph(pathlib.Path(sys.argv[1], "graph")), ("Memory", "1500")
graph.rows("CREATE NODE TABLE User(isolation_key STRING PRIMARY KEY)")
graph.rows("CREATE NODE TABLE Memory(node_id STRING PRIMARY KEY)")
graph.rows("CREATE REL TABLE HAS_MEMORY(FROM User TO Memory)")
graph.rows("CREATE (:User {isolation_key: 'sam'})")
graph.rows("UNWIND range(1, 3000) AS n CREATE (:Memory {node_id: cast(n AS STRING)})")
graph.rows("MATCH (a:User), (b:Memory) CREATE (a)-[:HAS_MEMORY]->(b)")
graph.rows("CHECKPOINT")
rows = graph.rows

def profiled(statement, **parameters):
    if statement.startswith("MATCH"):
        [[plan]] = rows(f"PROFILE {statement}", **parameters)
        print(max(map(int, re.findall(r"NumOutputTuples: (\d+)", plan))))
    return rows(statement, **parameters)

graph.rows = profiled
assert edges_between(graph, "HAS_MEMORY", ("User", "sam"), memory) == [{}]
assert all_edges(graph, memory) == {("edges", "HAS_MEMORY", "User", "sam", *memory): [{}]}
"""
SHORTCUTS = """
import json, random, sys
import chromadb
from chromadb.api.models.Collection import Collection
from fleetmem.runner.stores.chroma_watch import watch_chroma
from fleetmem.runner.stores.filters import matches

draw, get, query = random.Random(0), Collection.get, Collection.query
client = chromadb.PersistentClient(sys.argv[1], chromadb.Settings(anonymized_telemetry=False))
bank = client.create_collection("bank", metadata={"hnsw:space": "cosine"})
vectors = lambda count: [[draw.gauss(0, 1) for _ in range(4)] for _ in range(count)]
layers = {"l2_fact": 900, "l1_raw": 90, "l0_basic_info": 5, "l7_intention": 5}
fields = {"user_id": ["sam"] * 9 + ["kim"], "is_latest": [True] * 9 + [False], "source": ["chat", "note", None],
          "valid_until": ["", 5, 4_000_000_000]}
rows = [{key: value for key, values in fields.items() if (value := draw.choice(values)) is not None}
        | {"node_id": str(n), "layer": draw.choices([*layers], layers.values())[0]} for n in range(10_000)]
for some in (rows[:5000], rows[5000:]):
    bank.add(ids=[row["node_id"] for row in some], embeddings=vectors(5000), metadatas=some)

def noted(method):
    def call(collection, **request):
        where = request.get("where") or {}
        for part in where.get("$and", [where] if where else []):
            read.append(len(get(bank, where=part, include=[])["ids"]))
        return method(collection, **request)
    return call

Collection.get, Collection.query = noted(get), noted(query)
watch_chroma()
results = []
for conditions in json.loads(sys.argv[2]):
    where, read = {"$and": conditions}, [0]
    request = {"query_embeddings": vectors(1), "n_results": 30, "where": where, "include": ["metadatas", "distances"]}
    ours, all_ids = bank.query(**request), get(bank, where=where, include=[])["ids"]
    most, theirs = max(read), query(bank, **request)
    assert all_ids == [row["node_id"] for row in rows if matches(where, row)] == bank.get(where=where)["ids"], where
    assert all(ours[part] == theirs[part] for part in ("ids", "metadatas", "distances")), where
    results.append([len(ours["ids"][0]), most])
print(json.dumps(results))
"""


def fill(runner, count, **like):
    """Rows written past Hy-Memory, which would take an hour over them."""
    runner.stop()
    like = {"user_id": USER, "agent_id": AGENT, "status": "active", "gmt_created": 1, **like}
    arguments = [runner.data_dir / "data/vector_db", str(count), json.dumps(like)]
    python = hy_python(runner.nursery.version)
    subprocess.run([python, "-I", "-c", FILL, *arguments], env={"HOME": runner.config["home"]}, check=True)
    runner.start()


def test_the_model_is_shown_the_latest_conversation_and_not_the_fiftieth(lone_runner, gateway):
    for number in range(52):
        lone_runner.store([{"role": "user", "content": f"Hello number {number}"}])
    lone_runner.store([{"role": "user", "content": "And so on"}])
    assert "Hello number 51" in gateway.calls_to("extract")[-1].prompt


def test_a_pasted_document_does_not_fill_the_prompts_of_the_writes_after_it(lone_runner, gateway):
    lone_runner.store([{"role": "user", "content": "and so on " * 10_000 + "to the end"}])
    lone_runner.store([{"role": "user", "content": "Hello"}])
    prompt = gateway.calls_to("extract")[-1].prompt
    assert "to the end" in prompt and prompt.count("and so on") < 1500


def test_a_name_that_changed_a_dozen_times_has_one_current_value(lone_runner):
    for name in ["Ann", "Bob", "Cat", "Dan", "Eve", "Fay", "Gus", "Hal", "Ian", "Joy", "Kim", "Lee", "Max"]:
        lone_runner.store(f"My name is {name}.")
    rows = [row for row in lone_runner.bank()["rows"] if row["layer"] == "l0_basic_info"]
    [current] = [row["content"] for row in rows if row["is_latest"]]
    assert "Max" in current


def test_delete_all_of_a_session_needs_no_agent_id(lone_runner):
    for session, text in (("a", "The gate is red."), ("b", "The cellar door is locked.")):
        body = {"data": text, "user_id": USER, "agent_id": AGENT, "session_id": session}
        lone_runner.commit(lone_runner.attempt("add", body | {"memory_at": "2026-01-01T00:00:00+00:00"}))
    lone_runner.commit(lone_runner.attempt("delete_all", {"user_id": USER, "session_ids": ["a"]}))
    assert lone_runner.facts() == ["The cellar door is locked."]


@pytest.mark.long
def test_new_facts_are_listed_and_digested_after_ten_thousand_old_ones(new_runner):
    runner = new_runner(dims=64).start()
    fill(runner, 10_000, layer="l2_fact", custom=json.dumps({"s2_evidence_count": 1}))
    facts = topic_facts("kitchen", 5)
    runner.store(" ".join(facts))
    assert set(facts) <= set(runner.facts())
    assert runner.digest()["outcome"] == "digested"


@pytest.mark.long
def test_delete_all_takes_more_rows_than_one_call_to_chroma_can(new_runner):
    runner = new_runner(dims=2, mode="lite").start()
    fill(runner, 33_000, layer="l1_raw")
    result = runner.commit(runner.attempt("delete_all", {"user_id": USER}))
    assert (result["faults"], result["reply"]["deleted_count"]) == ([], 33_000)
    assert runner.bank()["rows"] == []


def listed(runner, **options):
    return runner.call("POST", "/api/v1/list", {"user_id": USER, "agent_id": AGENT, **options})


@pytest.mark.long
def test_the_oldest_of_twenty_thousand_facts_are_listed_and_get_their_schema_on_the_second_night(new_runner):
    runner, facts = new_runner(dims=128).start(), topic_facts("kitchen", 5)
    runner.store(" ".join(["My name is Ann.", *facts]))
    fill(runner, 19_995, layer="l2_fact")
    newest, deep = listed(runner, limit=6)["vdb"], listed(runner, limit=3, offset=15_000, order="asc")["vdb"]
    assert newest["total"] == deep["total"] == 20_001 and set(facts) < {
        m["content"] for m in newest["memories"]
    }
    assert [memory["memory_at"] for memory in deep["memories"]] == [15_001, 15_002, 15_003]

    first, second = runner.digest(), runner.digest()
    assert [first[key] for key in ("outcome", "facts", "left")] == ["nothing_to_do", 10_000, 10_000]
    assert [second[key] for key in ("outcome", "schemas", "left")] == ["digested", 1, 0]
    assert "kitchen routine" in listed(runner, limit=1)["graph"]["nodes"][0]["content"]


@pytest.mark.long
def test_more_than_ten_thousand_schemas_are_all_listed(lone_runner):
    lone_runner.store(" ".join(topic_facts("kitchen", 5)))
    lone_runner.digest()
    lone_runner.stop()
    python, graph = hy_python(lone_runner.nursery.version), lone_runner.data_dir / "data/kuzu_db"
    subprocess.run([python, "-I", "-c", COPY_SCHEMA, graph], check=True)
    lone_runner.start()
    last = listed(lone_runner, limit=5, offset=10_000)["graph"]
    assert (last["total"], len(last["nodes"])) == (10_001, 1)


def test_a_backlog_goes_on_where_it_stopped_and_a_new_fact_completes_a_cluster_of_old_ones(
    new_runner, gateway
):
    runner, (*old, new) = new_runner(dims=128).start(), topic_facts("cellar", 4)
    runner.store(" ".join([*topic_facts("kitchen", 5), *old]))
    fill(runner, 600, layer="l2_fact")
    assert runner.digest(seconds=0)["left"] == 508 and not gateway.calls_to("digest")

    gateway.inject(NotJson(), "digest")
    assert runner.digest()["outcome"] == "failed"
    gateway.heal()
    finished = runner.digest()
    assert [finished[key] for key in ("outcome", "facts", "schemas", "left")] == ["digested", 8, 1, 0]
    assert runner.digest()["reason"] == "no new facts"

    runner.store(new)
    assert runner.digest()["schemas"] == 1
    assert all(fact in gateway.calls_to("digest")[-1].prompt for fact in old)


def test_the_runner_does_not_grow_with_the_statements_that_the_graph_has_run(tmp_path):
    """Kuzu keeps about 5 kB for each, and a fact takes a hundred."""
    grown = subprocess.run(
        [hy_python("2.0.6"), "-c", STATEMENTS, tmp_path], cwd=ROOT, capture_output=True, text=True
    )
    assert int(grown.stdout) < 10_000, grown.stderr


def test_a_memorys_edges_are_read_without_going_through_all_of_its_users(tmp_path):
    """By Kuzu's own count of the rows that each step of a statement gives."""
    most = subprocess.run(
        [hy_python("2.0.6"), "-c", EDGES, tmp_path], cwd=ROOT, capture_output=True, text=True
    )
    assert (most.returncode, most.stdout.split()) == (0, ["1", "1"]), most.stderr


def test_a_search_gets_chromas_own_answer_without_a_filter_that_reads_the_bank(tmp_path):
    sam, facts = {"user_id": {"$eq": "sam"}}, {"layer": {"$in": ["l2_fact", "l4_identity"]}}
    unexpired = {"$or": [{"valid_until": {"$gte": 6}}, {"valid_until": {"$eq": ""}}]}
    quick = [
        [sam, facts, {"is_latest": {"$eq": True}}],
        [{"layer": {"$ne": "l1_raw"}}, {"source": {"$nin": ["note"]}}],
        [sam, {"layer": {"$eq": "l0_basic_info"}}, {"source": {"$ne": "chat"}}],
        [sam, {"layer": {"$eq": "l7_intention"}}, unexpired],
        [{"user_id": "nobody"}, {"layer": {"$eq": "l7_intention"}}],
    ]
    left_to_chroma = [[{"user_id": "kim"}, facts], [sam, {"valid_until": {"$lt": 6}}, {"source": "note"}]]
    command = [hy_python("2.0.6"), "-c", SHORTCUTS, tmp_path, json.dumps(quick + left_to_chroma)]
    done = subprocess.run(command, cwd=ROOT, env={"HOME": str(tmp_path)}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    hits, rows_read = zip(*json.loads(done.stdout), strict=True)
    assert [bool(count) for count in hits] == [True] * 4 + [False] + [True] * 2
    assert [count < 100 for count in rows_read] == [True] * len(quick) + [False] * len(left_to_chroma)
