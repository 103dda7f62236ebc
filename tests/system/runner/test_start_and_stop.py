"""A runner starts only where it is safe, keeps to itself, and ends with its node."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from fleetmem.demo.gateway import topic_facts
from tests.support import faults
from tests.support.runner import TOKEN
from tests.support.tools import HY_VERSIONS, hy_python


def files_of(runner):
    return {path: path.read_bytes() for path in (runner.data_dir / "data").rglob("*") if path.is_file()}


@pytest.fixture
def own_environment(runner_nursery, tmp_path):
    """The packages folder of an environment with its own copy of Hy-Memory, which a test may edit."""
    python = hy_python(runner_nursery.version)
    [installed] = python.parents[1].glob("lib/*/site-packages")
    subprocess.run([python, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    [packages] = (tmp_path / "venv").glob("lib/*/site-packages")
    shutil.copytree(installed / "hy_memory", packages / "hy_memory")
    (packages / "installed.pth").write_text(str(installed))
    return packages


def test_no_dotenv_has_any_effect_and_a_standby_touches_no_bank(new_runner, own_environment, gateway):
    runner, venv = new_runner(), own_environment.parents[2]
    settings = f"RECONCILE_ENABLED=false\nMEMORY_PERSIST_DIR={venv}/elsewhere\nCHROMA_API_IMPL=nonsense\n"
    for folder in (venv, venv.parent, Path(runner.config["home"])):
        (folder / ".env").write_text(settings)
    assert runner.spawn(python=venv / "bin/python") == {"event": "warm"}
    assert not runner.data_dir.exists()
    assert runner.open() == {"event": "serving"}

    runner.store("The garden gate is green.")
    runner.store("The garden gate is red.")
    assert runner.facts() == ["The garden gate is red."]
    assert not (venv / "elsewhere").exists()
    assert TOKEN.encode() not in Path(f"/proc/{runner.process.pid}/environ").read_bytes()
    assert {call.key for call in gateway.calls} == {TOKEN}


def test_a_private_name_that_is_gone_is_named(new_runner, own_environment):
    client = own_environment / "hy_memory/client.py"
    client.write_text(client.read_text().replace("_spawn_search_dedup", "_tidy_hits"))
    refusal = new_runner().refusal(first_on_path=str(own_environment))
    assert refusal["check"] == "version"
    assert "HyMemoryClient._spawn_search_dedup" in refusal["message"]


def test_a_private_name_that_only_a_later_request_would_need_is_named_at_start(
    new_runner, runner_nursery, own_environment
):
    names = {
        "_loop_thread": "HyMemoryClient._loop_thread",
        "_node_to_payload": "HyMemoryClient._vector_store._node_to_payload",
        "_payload_to_chroma_metadata": "HyMemoryClient._vector_store._payload_to_chroma_metadata",
    }
    if runner_nursery.version == HY_VERSIONS[1]:
        names["project_memories_to_graph"] = "pipelines._graph.projector.project_memories_to_graph"
    sources = {path: path.read_text() for path in (own_environment / "hy_memory").rglob("*.py")}
    for name, named in names.items():
        users = {path: text for path, text in sources.items() if name in text}
        for path, text in users.items():
            path.write_text(text.replace(name, f"{name}_renamed"))
        refusal = new_runner().refusal(first_on_path=str(own_environment))
        assert refusal["check"] == "version"
        assert named in refusal["message"]
        for path, text in users.items():
            path.write_text(text)
            # Python would take the next edit for this one, if it has the same length and falls in the same second.
            for compiled in path.parent.glob(f"__pycache__/{path.stem}.*"):
                compiled.unlink()


def test_it_connects_to_nothing_but_the_meter(new_runner, gateway, tmp_path):
    runner = new_runner().start(network_log=str(tmp_path / "network"))
    runner.store(" ".join(topic_facts("garden", 4)))
    runner.undo(runner.add("The garden budget is huge."))
    runner.search("garden")
    runner.digest()
    runner.call("GET", "/api/v1/status")
    runner.stop()
    addresses = {tuple(json.loads(line)) for line in (tmp_path / "network").read_text().splitlines()}
    assert addresses == {("127.0.0.1", gateway.port)}
    assert not (runner.data_dir / "logs").exists()


@pytest.mark.parametrize("mode", ["lite", "pro"])
def test_the_other_modes_store_and_have_no_graph(new_runner, mode):
    runner = new_runner(mode=mode).start()
    assert runner.store("The gate is green.")["changed"]  # in lite mode, the raw text is the memory
    assert "The gate is green." in str(runner.search("What colour is the gate? Green?"))
    assert not any(runner.search("gate", agent="neighbour").values())
    facts = runner.call("GET", "/fleetmem/facts")
    assert (facts["mode"], facts["graph"], runner.digest()["outcome"]) == (mode, None, "failed")


def test_a_graph_of_another_width_or_with_a_garbled_wal_is_refused_and_kept(lone_runner):
    runner = lone_runner
    runner.store(" ".join(topic_facts("garden", 4)))
    runner.digest()
    runner.kill()
    before = files_of(runner)
    runner.config["dims"] = 384
    refusal = runner.refusal()
    assert (refusal["check"], refusal["graph_dims"]) == ("dims", 256)
    assert files_of(runner) == before

    runner.config["dims"] = 256
    wal = runner.data_dir / "data/kuzu_db.wal"
    whole = wal.read_bytes()
    middle = len(whole) // 2
    for garbled in (bytes(range(256)) * 8, whole[:middle] + b"\xff" * 9000 + whole[middle + 9000 :]):
        wal.write_bytes(garbled)
        assert runner.refusal()["check"] == "graph"
        assert files_of(runner) == {**before, wal: garbled}

    wal.write_bytes(whole + b"\x01".ljust(4096, b"\0"))  # killed as it began one more transaction
    assert runner.start().search("garden routine")["profile"]


def test_it_refuses_a_bank_in_use_a_newer_ledger_and_settings_that_it_must_control(lone_runner, new_runner):
    second = new_runner(data_dir=str(lone_runner.data_dir))
    assert second.refusal()["check"] == "sidecar"
    lone_runner.stop()
    with closing(sqlite3.connect(second.data_dir / "data/fleetmem_ledger.db")) as ledger:
        ledger.execute("PRAGMA user_version=99")
    assert second.refusal()["check"] == "version"
    assert "MEMORY_CODING_ENABLED" in new_runner(env={"MEMORY_CODING_ENABLED": "true"}).refusal()["message"]


def test_a_stop_answers_the_write_in_flight_and_undoes_it(lone_runner, gateway):
    lone_runner.store("The gate is green.")
    before = lone_runner.bank()
    hang = gateway.inject(faults.Hangs(), "extract")
    with ThreadPoolExecutor() as pool:
        write = pool.submit(lone_runner.add, "The boat is blue.")
        assert hang.arrived.wait(120)
        os.kill(lone_runner.process.pid, signal.SIGTERM)
        hang.release()
    assert (write.result()["changed"], lone_runner.exit_code()) == (True, 0)
    assert not (lone_runner.data_dir / "data/kuzu_db.wal").exists()
    assert lone_runner.bank() == before


def test_a_standby_exits_when_told_and_any_runner_when_its_node_hangs_up(new_runner):
    runner = new_runner()
    assert runner.spawn() == {"event": "warm"}
    runner.stop()
    runner.start().close_pipes()
    assert runner.exit_code() == 1


def test_the_stock_server_still_opens_the_bank(lone_runner, stock):
    lone_runner.store("My name is Sam. The gate is green.")
    lone_runner.stop()
    sidecar = stock(lone_runner.nursery.version, {"MEMORY_DATA_DIR": lone_runner.data_dir})
    assert sidecar.facts() == ["The gate is green."]


@pytest.mark.parametrize("runner_nursery", HY_VERSIONS[:1], indirect=True)
def test_a_graph_of_1_is_a_problem_for_2_until_it_is_migrated(lone_runner, new_runner, runner_nurseries):
    lone_runner.store(" ".join(topic_facts("garden", 4)))
    lone_runner.digest()
    lone_runner.stop()
    runner = new_runner(runner_nurseries(HY_VERSIONS[1]), copy_of=lone_runner).start()
    assert "1.x" in runner.call("GET", "/fleetmem/facts")["graph"]["problem"]
    assert runner.search("garden budget")["normal"]
    assert runner.digest()["outcome"] == "failed"
    runner.stop()

    runner.config["migrate_graph"] = True
    assert runner.start().call("GET", "/fleetmem/facts")["graph"]["problem"] is None
    assert runner.search("garden routine")["profile"]
    runner.store("The garden budget is huge. " + " ".join(topic_facts("boat", 4)))
    assert runner.digest()["schemas"] == 1
