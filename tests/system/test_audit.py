"""A user with hand-started sidecars and no inventory learns what is wrong with them, and adopts them."""

import contextlib
import hashlib
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from fleetmem.audit.survey import ProcessOwner
from fleetmem.controller.transport.ssh import SshTransport
from fleetmem.demo.gateway import ScriptedGateway, topic_facts
from fleetmem.host.bank import locks
from fleetmem.inventory.load import load_inventory
from tests.support.faults import Hangs, Thinks
from tests.support.stock import KEY, StockSidecar
from tests.support.tools import NEWEST_IN_CI, hy_python, unavailable
from tests.support.waiting import free_port, wait_until

GARDEN = topic_facts("garden", 5)


@pytest.fixture(scope="module", params=NEWEST_IN_CI)
def version(request):
    return request.param


@pytest.fixture(scope="module")
def bank_of(tmp_path_factory):
    """A data folder with three facts, too few for a digest, made once for each version."""
    banks = {}

    def bank(version):
        if version not in banks:
            home = tmp_path_factory.mktemp("bank")
            with ScriptedGateway() as gateway, StockSidecar(version, home, gateway.url) as sidecar:
                sidecar.add(" ".join(GARDEN[:3]))
                wait_for_log(sidecar, writes=1)
            banks[version] = sidecar.data_dir
        return banks[version]

    return bank


@pytest.fixture
def by_hand(bank_of, gateway, tmp_path):
    """Starts a stock sidecar on a copy of that bank, with these variables changed."""
    with contextlib.ExitStack() as running:

        def start(version, **env):
            sidecar = StockSidecar(version, tmp_path / "home", gateway.url, env)
            shutil.copytree(bank_of(version), sidecar.data_dir)
            running.callback(sidecar.kill)
            return sidecar.start()

        yield start


def wait_for_log(sidecar, writes):
    """2.0.6 fills its pipeline log after it has answered."""
    query = "SELECT count(*) FROM pipeline_logs_v2 WHERE step = 'RECONCILE'"
    with contextlib.closing(
        sqlite3.connect(f"file:{sidecar.data_dir}/data/cache.db?mode=ro", uri=True)
    ) as db:
        wait_until(lambda: db.execute(query).fetchall()[0][0] >= writes, "the pipeline log")


def fleetmem(sidecar, *arguments):
    done = subprocess.run(
        [sys.executable, "-m", "fleetmem", *arguments],
        env=os.environ | {"HOME": str(sidecar.home)},
        cwd=sidecar.home,
        capture_output=True,
        text=True,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert KEY not in done.stdout + done.stderr
    return done


def audit(sidecar, *target):
    """The checks that did not pass. Whether a unit runs these tests is left out."""
    done = fleetmem(sidecar, "audit", *target, "--port", str(sidecar.port), "--json")
    report = json.loads(done.stdout)
    found = {c["check"]: c for c in report["checks"] if c["status"] != "pass" and c["check"] != "service"}
    assert done.returncode == (1 if "fail" in statuses(found).values() else 0), found
    assert report["ok"] == (done.returncode == 0)
    return found


def statuses(found):
    return {name: check["status"] for name, check in found.items()}


def add_profile(home, name, sidecar, **variables):
    folder = home / ".hermes" / "profiles" / name
    (folder / "plugins" / "hy-memory").mkdir(parents=True)
    (folder / "config.yaml").write_text("memory:\n  provider: hy-memory\n  memory_char_limit: 3000\n")
    settings = {"SERVER_URL": sidecar.url, "USER_ID": "sam", "WRITE_TURN_WINDOW": 1, **variables}
    lines = [f"OPENAI_API_KEY={KEY}", *(f"HY_MEMORY_{key}={value}" for key, value in settings.items())]
    (folder / ".env").write_text("\n".join(lines))


def fingerprints(sidecar):
    # The sidecar itself writes its metrics to cache.db once a minute.
    files = [file for file in sidecar.data_dir.rglob("*") if file.is_file() and "cache.db" not in file.name]
    return {file: hashlib.sha256(file.read_bytes()).digest() for file in files}


def test_a_healthy_sidecar_passes_and_is_left_as_it_was(by_hand, version, gateway):
    sidecar = by_hand(version)
    before = fingerprints(sidecar)
    assert audit(sidecar) == {}
    assert "3 in sam/hermes" in fleetmem(sidecar, "audit", "--port", str(sidecar.port)).stdout
    assert fingerprints(sidecar) == before
    assert gateway.calls == []
    assert locks.holder(str(sidecar.data_dir)) == sidecar.pid


def test_a_sidecar_told_ultra_by_the_plugins_variable_is_found_to_run_in_pro(by_hand, version):
    found = audit(by_hand(version, MEMORY_MODE=None, HY_MEMORY_MODE="ultra"))
    assert statuses(found) == {"mode": "fail"}
    assert (found["mode"]["expected"], found["mode"]["actual"]) == ("ultra", "pro")


def test_a_write_without_an_agent_id_is_found(by_hand, version):
    sidecar = by_hand(version)
    sidecar.add("The boat is blue.", agent_id=None)
    found = audit(sidecar)
    assert statuses(found) == {"namespace": "fail"}
    assert "1 in sam/default_agent" in found["namespace"]["actual"]


def test_a_start_without_its_secrets_is_found_with_the_memories_that_it_cannot_reach(by_hand, version):
    lost = ("LLM_API_KEY", "LLM_MODEL", "EMBEDDER_API_KEY", "EMBEDDER_MODEL", "EMBEDDING_DIMS")
    found = audit(by_hand(version, **{f"MEMORY_{name}": None for name in lost}))
    assert statuses(found) == dict.fromkeys(("secrets", "llm", "embedder", "collection", "dims"), "fail")
    assert "3 in agent_memories_256" in found["collection"]["actual"]


def test_a_write_dropped_by_a_thinking_model_is_told_from_a_duplicate(by_hand, version, gateway):
    sidecar = by_hand(version)
    sidecar.add(GARDEN[0])
    gateway.inject(Thinks(3000), stage="reconcile")
    assert sidecar.add("The garden colour is red.")["success"]
    wait_for_log(sidecar, writes=3)
    found = audit(sidecar)
    assert statuses(found) == {"token_cap": "fail"}
    assert found["token_cap"]["actual"].startswith("1 of 3 writes")


def test_facts_never_digested_are_found_and_so_is_the_outage_that_a_digest_makes(by_hand, version, gateway):
    sidecar = by_hand(version)
    sidecar.add(" ".join(GARDEN[3:]))
    found = audit(sidecar)
    assert statuses(found) == {"digest": "fail"}
    assert "5 facts wait in sam/hermes" in found["digest"]["actual"]

    sidecar.stop()
    thinking = gateway.inject(Hangs(), stage="digest")
    with ThreadPoolExecutor() as pool:
        digest = pool.submit(sidecar.digest)
        try:
            wait_until(lambda: thinking.arrived.is_set() or digest.done(), "the digest to ask the model")
            assert statuses(audit(sidecar)) == {"sidecar": "fail", "journal": "fail"}
        finally:
            thinking.release()
        digest.result()

    found = audit(sidecar.start())
    assert statuses(found) == {"journal": "warn"}
    assert "stopped for digests" in found["journal"]["actual"]


def test_a_graph_of_another_width_is_found_before_any_digest_and_with_no_log(by_hand, version):
    sidecar = by_hand(version, MEMORY_EMBEDDING_DIMS=128, MEMORY_LOG_LEVEL="WARNING")
    found = audit(sidecar)
    assert statuses(found) == {"dims": "fail", "collection": "fail"}
    assert "configured: 128, the graph: 256" in found["dims"]["actual"]


def test_a_sidecar_is_audited_adopted_and_verified_over_ssh(by_hand, ssh_host, gateway):
    host = ssh_host("atlas")
    sidecar = by_hand("2.0.6", MEMORY_LANGUAGE="en", MEMORY_LLM_EXTRA_HEADERS=f'{{"X-Team": "{KEY}"}}')
    add_profile(host.home, "ops", sidecar, MODE="pro")
    assert statuses(audit(sidecar, "atlas")) == {"mode": "fail", "profile": "warn"}
    seen = SshTransport("atlas").run("audit.survey.survey", {"port": sidecar.port}, 120)
    assert KEY not in json.dumps(seen) and "garden" not in json.dumps(seen)

    file = sidecar.home / "inventory.yaml"
    file.write_text(fleetmem(sidecar, "adopt", "atlas", "--port", str(sidecar.port)).stdout)
    assert fleetmem(sidecar, "validate").returncode == 0
    assert "env:LLM_X_TEAM" in file.read_text()
    inventory = load_inventory(file)
    atlas, ops = inventory.hosts["atlas"], inventory.agents["ops"]
    assert (atlas.ssh, atlas.port, atlas.managed) == ("atlas", sidecar.port, True)
    assert (Path(atlas.spec.data_dir), Path(atlas.spec.python)) == (sidecar.data_dir, sidecar.python)
    assert atlas.spec.sidecar.chroma_collection == "agent_memories_256"
    assert atlas.spec.sidecar.llm.base_url == gateway.url
    assert atlas.spec.sidecar.env["MEMORY_LANGUAGE"] == "en"
    assert (ops.user_id, ops.agent_id) == ("sam", "hermes")
    assert inventory.profiles[ops.profile].memory_char_limit == 3000

    shutil.rmtree(host.home / ".hermes")
    edited = file.read_text().replace("ssh: atlas", "ssh: atlas\n    managed: false")
    file.write_text(edited.replace("model: scripted-chat", "model: another"))
    checks = json.loads(fleetmem(sidecar, "verify", "--json").stdout)["checks"]
    troubles = [check for check in checks if check["status"] in ("fail", "unknown")]
    assert [check["check"] for check in troubles if check["check"] != "profile"] == ["llm"]

    host.stop()
    assert fleetmem(sidecar, "audit", "atlas", "--port", str(sidecar.port)).returncode == 3


@pytest.mark.long
def test_a_frozen_sidecar_is_found_not_to_answer(by_hand):
    sidecar = by_hand("1.2.21")
    os.kill(sidecar.pid, signal.SIGSTOP)
    assert statuses(audit(sidecar)) == {"sidecar": "fail", "version": "unknown"}


@pytest.mark.long
def test_a_digest_tried_beside_the_running_sidecar_is_found(by_hand, version, gateway):
    sidecar = by_hand(version)
    with pytest.raises(AssertionError, match="GraphStore"):
        StockSidecar(version, sidecar.home, gateway.url).digest()
    assert "refused the graph" in audit(sidecar)["digest"]["actual"]


@pytest.mark.long
def test_a_graph_that_was_upgraded_without_its_migration_is_found(by_hand, gateway):
    old = by_hand("1.2.21")
    old.add(" ".join(GARDEN[3:]))
    old.stop()
    old.digest()
    with StockSidecar("2.0.6", old.home, gateway.url) as new:
        new.search("What is the garden routine?")
        assert "never migrated" in audit(new)["graph"]["actual"]


def test_a_port_with_no_sidecar_fails_and_its_holder_is_named(gateway, tmp_path):
    nothing = StockSidecar("2.0.6", tmp_path, gateway.url, port=gateway.port)
    assert f"held by pid {os.getpid()}" in audit(nothing)["sidecar"]["actual"]
    assert fleetmem(nothing, "adopt", "--port", str(free_port())).returncode == 1


def test_the_unit_cron_line_or_process_in_the_way_is_named_with_a_command_that_stops_it(box):
    atlas = box("atlas")

    def owner(pid):
        return ProcessOwner.model_validate(
            SshTransport("atlas").run("audit.owner.owner_of", {"pid": int(pid), "port": 19527}, 120)
        )

    def is_running(pid):
        return atlas.path(f"/proc/{int(pid)}").exists()

    stray = atlas.run("setsid sleep 900 >/dev/null 2>&1 & echo $!").stdout
    assert owner(stray).kind == "process"

    atlas.run("cat > up.sh", input=f"KEY={KEY} python3 -m hy_memory.server\n")
    atlas.run("crontab -", input="# mine\n@reboot sh ~/up.sh\n@reboot python3 -m hy_memory.server --port 1\n")
    by_cron = owner(stray)
    assert (by_cron.kind, by_cron.name) == ("cron", "line 2 of the crontab (@reboot)")
    assert len(by_cron.stop) == 2 and KEY not in by_cron.model_dump_json()
    atlas.run(f"crontab -r; {by_cron.stop[-1]}")
    assert not is_running(stray)

    unit = "[Service]\nExecStart=sleep 900\nRestart=always\n[Install]\nWantedBy=default.target\n"
    atlas.run("mkdir -p .config/systemd/user; cat > .config/systemd/user/memory.service", input=unit)
    atlas.run("systemctl --user enable --now memory")
    pid = atlas.run("systemctl --user show --value -p MainPID memory").stdout
    by_unit = owner(pid)
    assert (by_unit.kind, by_unit.stop) == ("systemd", ("systemctl --user disable --now memory.service",))
    atlas.run(by_unit.stop[0])
    assert not is_running(pid)


def test_every_sidecar_of_a_host_is_found_with_no_port_given(box, gateway, tmp_path):
    packages = next(hy_python("1.2.21").parents[1].glob("lib/*/site-packages"))
    atlas = box("atlas", binds={packages: "/opt/hy/lib/python3/site-packages"})
    if atlas.run("python3 -V").stdout.split(".")[1] != str(sys.version_info.minor):
        unavailable("the box's Python is not the one that Hy-Memory was installed for")
    stock = StockSidecar("1.2.21", tmp_path / "home", gateway.url)
    settings = {name: value for name, value in stock.env.items() if name.startswith("MEMORY_")}
    atlas.run("cat > /opt/hy/.env", user="root", input="".join(f"{n}={v}\n" for n, v in settings.items()))
    python = "env PYTHONPATH=/opt/hy/lib/python3/site-packages"
    atlas.run(f"systemd-run --user --unit hy {python} python3 -m hy_memory.server")
    launcher = "from hy_memory import server; server.run_server(port=19600)"
    atlas.run(
        f"systemd-run --unit own {python} MEMORY_DATA_DIR=/srv/own python3 -c '{launcher}'", user="root"
    )

    def listens(port):
        with contextlib.suppress(ConnectionRefusedError), atlas.connect(port):
            return True

    wait_until(lambda: listens(19527) and listens(19600), "both sidecars to listen")
    checks = json.loads(fleetmem(stock, "audit", atlas.root_target, "--json").stdout)["checks"]
    assert {check["host"] for check in checks} == {"root@atlas:19527", "root@atlas:19600"}
    assert [check for check in checks if check["status"] != "pass"] == []

    file = stock.home / "inventory.yaml"
    file.write_text(fleetmem(stock, "adopt", atlas.root_target).stdout)
    hosts = load_inventory(file).hosts
    assert {name: host.managed for name, host in hosts.items()} == {"atlas-19527": False, "atlas-19600": True}
    assert "adopt it as agent" in file.read_text().replace("\n# ", " ")
    assert "systemctl disable --now own.service" in file.read_text()
    assert "systemctl --user disable --now hy.service" in fleetmem(stock, "adopt", "atlas").stdout

    atlas.run("systemctl --user kill --signal KILL hy")
    atlas.run(f"systemd-run {python} MEMORY_DATA_DIR=/srv/other python3 -m hy_memory.server", user="root")
    wait_until(lambda: fleetmem(stock, "audit", "atlas").returncode == 3, "root's sidecar to be unknown")
    assert "it belongs to root" in fleetmem(stock, "audit", "atlas").stdout
