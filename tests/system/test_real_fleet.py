"""Two bare systemd hosts, over SSH, as a user who is not root: from nothing to verified, and what that survives."""

import threading

import pytest

from fleetmem.demo.gateway import topic_facts
from fleetmem.protocol.requests import GetWindows
from tests.support.faults import Hangs
from tests.support.fleet import KEY, KEY_MARK
from tests.support.real_fleet import real_fleet
from tests.support.waiting import wait_until

ROOT = ".local/share/fleetmem"
UNITS = ".config/systemd/user"


@pytest.fixture(scope="module")
def applied(tmp_path_factory, vault):
    with real_fleet(tmp_path_factory.mktemp("real")) as fleet:
        vault.put("secret/fleet/gateway", key=KEY)
        fleet.env |= vault.env
        fleet.inventory["sidecar"]["llm"]["api_key"] = "vault:secret/fleet/gateway#key"
        fleet.add_box("atlas", ["ops"])
        fleet.add_box("borea", ["main"])
        fleet.first_apply = fleet.run("apply")
        fleet.first_rollouts = fleet.run("history", "--json").json["rollouts"]
        fleet.agent("ops").store("My city is Lisbon.")
        yield fleet


@pytest.fixture
def fleet(applied):
    """Each test starts from hosts that serve, with no crash of an earlier test on their record."""
    yield applied
    applied.gateway.heal()
    for host, box in applied.boxes.items():
        box.run(f"rm -f {ROOT}/run/crashes")
        applied.drain(host)


def pids(fleet, host):
    report = fleet.report(host)
    return report.node_pid, report.runner_pid


def test_bare_hosts_with_no_index_become_a_verified_fleet(fleet):
    said = fleet.first_apply.err
    for host in ("atlas", "borea"):
        assert f"{host}: it cannot install from an index" in said
        assert f"{host}: sending Hy-Memory 2.0.6" in said
    assert "no controller is running" in said
    checks = fleet.checks("--deep", expect=0)
    assert {check["status"] for check in checks.values()} == {"pass"}
    assert "with linger" in checks["service"]["evidence"]
    rollouts = fleet.run("history", "--json").json["rollouts"]
    assert fleet.run("apply").out == "atlas: no changes\nborea: no changes\n"
    assert fleet.run("history", "--json").json["rollouts"] == rollouts
    assert [r["outcome"] for r in fleet.first_rollouts] == ["changed"] * 2


def test_the_units_are_sound_and_no_key_is_on_the_disk(fleet):
    atlas = fleet.boxes["atlas"]
    checked = atlas.run(f"systemd-analyze --user verify --recursive-errors=no {UNITS}/fleetmem-node.s*")
    assert checked.stderr == ""
    for pid in pids(fleet, "atlas"):
        assert atlas.run(f"grep core /proc/{pid}/limits").stdout.split()[4:6] == ["0", "0"]
    search = f"grep -rlF --exclude-dir=environments {KEY_MARK} /home /etc /var /tmp"
    assert atlas.run(search, "root", check=False).stdout == ""


def test_the_node_survives_a_logout(fleet):
    atlas, before = fleet.boxes["atlas"], fleet.main_pid()
    atlas.cut_ssh()
    try:
        state = "loginctl show-user agent -P State"
        wait_until(lambda: atlas.run(state, "root").stdout.strip() == "lingering", "the last login to end")
        assert "Lisbon" in fleet.agent("ops").recall("city")
        assert fleet.main_pid() == before
    finally:
        atlas.restore_ssh()


def test_a_killed_node_takes_its_runner_along_and_comes_back_with_its_keys(fleet):
    atlas, (node, runner) = fleet.boxes["atlas"], pids(fleet, "atlas")
    atlas.run(f"kill -9 {node}")
    fleet.await_new_node(node)
    assert not atlas.path(f"/proc/{runner}").exists()
    assert "Lisbon" in fleet.agent("ops").recall("city")


@pytest.mark.long
def test_the_watchdog_replaces_a_frozen_node(fleet):
    atlas, node = fleet.boxes["atlas"], fleet.main_pid()
    atlas.run(f"kill -STOP {node}")
    fleet.await_new_node(node)
    assert "Lisbon" in fleet.agent("ops").recall("city")
    assert fleet.link().observe().service.crashes[-1] == "watchdog"


def test_changed_code_is_shipped_under_traffic_and_no_connection_is_refused(fleet):
    node, answers, over = fleet.main_pid(), [], threading.Event()

    def knock():
        while not over.wait(0.02):
            try:
                answers.append(fleet.health())
            except OSError as error:
                answers.append(error)

    with (fleet.code / "fleetmem/node/backoff.py").open("a") as source:
        source.write("# mended\n")
    assert "~ fleetmem: " in fleet.run("plan", expect=1).out
    traffic = threading.Thread(target=knock)
    traffic.start()
    try:
        said = fleet.run("apply").err
    finally:
        over.set()
        traffic.join()
    assert "sending fleetmem-" in said and "Hy-Memory" not in said
    assert fleet.main_pid() != node
    assert set(answers) == {200}
    assert (
        "# mended"
        in fleet.boxes["atlas"].run(f"cat {ROOT}/environments/*/lib/*/*/fleetmem/node/backoff.py").stdout
    )


def test_a_release_whose_node_cannot_start_is_rolled_back(fleet):
    source, borea = fleet.code / "fleetmem/node/__main__.py", pids(fleet, "borea")
    sound = source.read_text()
    source.write_text(sound.replace("sys.exit(main(sys.argv[1]))", "sys.exit('a broken release')"))
    try:
        failed = fleet.run("apply", expect=1)
    finally:
        source.write_text(sound)
    assert "atlas: rolled back" in failed.err and "a broken release" in failed.err
    assert "is back as it was" in failed.err
    assert pids(fleet, "borea") == borea
    fleet.run("plan")


def test_writes_made_after_a_reboot_wait_for_the_secrets(fleet):
    fleet.boxes["atlas"].reboot(clean=False)
    wait_until(
        lambda: fleet.boxes["atlas"].path("/run/user/1000/systemd/private").exists(), "the user's manager"
    )
    wait_until(fleet.main_pid, "the node to start with nobody logged in")
    write = fleet.agent("ops").say("My instrument is the cello.")
    fleet.wait_for(lambda report: report.state == "waiting_for_secrets", "the node to miss its secrets")
    assert fleet.write(write).state == "queued"
    fleet.run("run", "--once")
    assert fleet.ended(write).state == "stored"
    assert "cello" in fleet.agent("ops").recall("instrument")


def test_a_window_ends_well_although_ssh_is_cut_in_the_middle(fleet):
    atlas, ops = fleet.boxes["atlas"], fleet.agent("ops")
    ops.store(" ".join(topic_facts("garden", 6)))
    fleet.gateway.inject(Hangs(), "digest")
    digest = fleet.start("digest", "--limit", "atlas")
    try:
        wait_until(lambda: fleet.gateway.calls_to("digest"), "the digest to call the model")
        atlas.cut_ssh()
        write = ops.say("My hobby is bees.")
        fleet.gateway.heal()
        wait_until(lambda: "bees" in ops.recall("hobby"), "the write that waited for the window")
    finally:
        atlas.restore_ssh()
    fleet.finish(digest, expect=None)
    assert fleet.link().call(GetWindows()).windows[0].outcome == "digested"
    assert fleet.write(write).state == "stored"


def test_a_rotated_key_arrives_with_no_restart_and_a_sealed_vault_disturbs_nothing(fleet, vault):
    before = pids(fleet, "borea")
    vault.put("secret/fleet/gateway", key=f"{KEY}-rotated")
    fleet.gateway.keys = {f"{KEY}-rotated"}
    fleet.run("run", "--once")
    fleet.agent("main").store("My car is a Volvo.")
    vault.seal()
    try:
        fleet.run("run", "--once")
        fleet.run("apply", expect=3)
        assert "Volvo" in fleet.agent("main").recall("car")
    finally:
        vault.unseal()
    assert pids(fleet, "borea") == before


def test_a_bad_rollout_is_rolled_back_and_the_next_host_is_untouched(fleet):
    borea = pids(fleet, "borea")
    fleet.inventory["sidecar"]["env"] = {"MEMORY_THREAD_POOL_SIZE": "many"}
    try:
        fleet.run("validate")
        failed = fleet.run("apply", expect=1)
    finally:
        del fleet.inventory["sidecar"]["env"]
    assert "atlas: rolled back" in failed.err and "is back as it was" in failed.err
    assert "borea: left as it was" in failed.err
    assert pids(fleet, "borea") == borea
    fleet.run("verify")
    assert "Lisbon" in fleet.agent("ops").recall("city")
    assert fleet.run("history", "--json").json["rollouts"][0]["outcome"] == "rolled back"


def test_an_apply_that_loses_ssh_stops_there_and_is_finished_by_the_next(fleet):
    atlas, borea = fleet.boxes["atlas"], pids(fleet, "borea")
    fleet.inventory["sidecar"]["recall"] = {"intentions": 2}
    interrupted = fleet.start("apply")
    wait_until(atlas.path(f"/home/agent/{ROOT}/rollout.json").exists, "the change to begin")
    atlas.cut_ssh()
    try:
        said = fleet.finish(interrupted, expect=3).err
    finally:
        atlas.restore_ssh()
    assert "The next `fleetmem apply` finishes this one" in said
    assert pids(fleet, "borea") == borea
    fleet.run("apply")
    fleet.run("plan")


@pytest.mark.long
def test_a_hand_edited_unit_and_a_drop_in_are_drift_that_apply_mends(fleet):
    borea, unit = fleet.boxes["borea"], f"{UNITS}/fleetmem-node.service"
    borea.run(f"sed -i s/Restart=always/Restart=no/ {unit}; mkdir {unit}.d")
    borea.run(f"cat > {unit}.d/override.conf", input="[Service]\nNice=5\n")
    service = fleet.checks("--limit", "borea", expect=1)["service"]
    assert "was edited" in service["evidence"] and "override.conf is a drop-in" in service["evidence"]
    alerts = fleet.run("run", "--once", "--json").json["alerts"]
    assert [(a["host"], a["name"]) for a in alerts if "service" in a["summary"]] == [("borea", "drift")]
    fleet.run("apply", "--limit", "borea")
    fleet.run("verify", "--limit", "borea")
    assert "Nice=5" in borea.run(f"cat {unit}.d/override.conf.disabled").stdout


def test_a_lack_of_linger_fails_although_the_login_keeps_the_node_up(fleet):
    borea = fleet.boxes["borea"]
    fleet.report("borea")
    borea.run("loginctl disable-linger agent", "root")
    service = fleet.checks("--limit", "borea", expect=1)["service"]
    assert (service["status"], service["fix"]) == ("fail", "sudo loginctl enable-linger agent")
    borea.run(service["fix"].removeprefix("sudo "), "root")
    fleet.run("verify", "--limit", "borea")


@pytest.mark.long
def test_a_restart_loop_fails_the_service_check(fleet):
    for _ in range(3):
        node = wait_until(lambda: fleet.main_pid("borea"), "a node")
        fleet.boxes["borea"].run(f"kill -9 {node}")
        fleet.await_new_node(node, "borea")
    fleet.drain("borea")
    assert "restart loop" in fleet.checks("--limit", "borea", expect=1)["service"]["actual"]


def test_down_closes_the_port_and_outlasts_a_reboot(fleet):
    fleet.agent("main").store("My car is a Volvo.")
    fleet.run("down", "--limit", "borea")
    fleet.boxes["borea"].reboot()
    fleet.run("run", "--once")
    with pytest.raises(ConnectionRefusedError):
        fleet.health("borea")
    assert fleet.checks("--limit", "borea", expect=1)["sidecar"]["actual"] == "stopped by `down`"
    fleet.run("apply", "--limit", "borea")
    assert "Volvo" in fleet.agent("main").recall("car")
