"""Banks beyond the limits of Chroma's calls, and of Hy-Memory's own."""

import json
import subprocess

import pytest

from fleetmem.demo.gateway import topic_facts
from tests.support.runner import AGENT, USER
from tests.support.tools import hy_python

FILL = """
import json, random, sys, uuid
import chromadb

[rows] = chromadb.PersistentClient(sys.argv[1], chromadb.Settings(anonymized_telemetry=False)).list_collections()
count, like = int(sys.argv[2]), json.loads(sys.argv[3])
for start in range(0, count, 5000):
    ids = [str(uuid.uuid4()) for _ in range(min(5000, count - start))]
    vectors = [[random.random() for _ in range(int(rows.name.split("_")[-1]))] for _ in ids]
    rows.add(ids=ids, embeddings=vectors, metadatas=[{"node_id": i, "content": i, **like} for i in ids])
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
