"""The README's way, from a wheel and a sidecar started by hand, to a fleet whose alert is mended."""

import contextlib
import json
import re
import shlex

import pytest
import yaml

from fleetmem.demo.sentences import topic_facts
from tests.support.fleet import DIMS, EMBEDDER, KEY, LLM, Agent
from tests.support.installed import build_wheel, with_uv_tool
from tests.support.real_fleet import make_environment, packages_of, real_fleet
from tests.support.terminal import IN_FOREGROUND, press_ctrl_c, read_until
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.long, pytest.mark.timeout(1500)]
PORT = 19527


def start_by_hand(box, gateway_url):
    settings = {"MODE": "ultra", "LLM_MODEL": LLM, "EMBEDDER_MODEL": EMBEDDER, "EMBEDDING_DIMS": DIMS}
    for model in ("LLM", "EMBEDDER"):
        settings |= {f"{model}_BASE_URL": gateway_url, f"{model}_API_KEY": KEY}
    exports = "".join(f"export MEMORY_{name}={shlex.quote(str(value))}\n" for name, value in settings.items())
    python = make_environment(box, "/home/agent/hy", "/opt/hy")
    box.run("cat > up.sh", input=f"{exports}exec {python} -m hy_memory.server\n")
    box.run("systemd-run --user --unit hy sh /home/agent/up.sh")

    def listens():
        with contextlib.suppress(ConnectionRefusedError), box.connect(PORT):
            return True

    wait_until(listens, "the stock sidecar to listen", timeout=300)


def test_a_new_user_gets_from_an_audit_to_a_mended_alert_by_what_fleetmem_prints(tmp_path, ntfy):
    with real_fleet(tmp_path / "fleet") as fleet:
        fleet.program = [with_uv_tool(tmp_path, build_wheel(tmp_path))]
        del fleet.env["PYTHONPATH"]
        atlas = fleet.add_box("atlas", [], binds={packages_of("2.0.6"): "/opt/hy"})
        start_by_hand(atlas, fleet.gateway.url)
        hermes = Agent(atlas.expose(PORT), "sam", "hermes")
        for fact in topic_facts("boiler", 5):
            hermes.say(fact)

        assert "no digest is on record" in fleet.run("audit", "atlas", expect=1).out
        fleet.inventory = yaml.safe_load(fleet.run("adopt", "atlas").out)
        fleet.run("validate")
        assert "fleetmem apply --prepare" in fleet.run("plan", expect=1).out
        prepared = fleet.run("apply", "--prepare")
        assert "sending Hy-Memory" in prepared.err
        hermes.say("My city is Lisbon.")  # the old sidecar still serves
        atlas.run(re.search(r"systemctl .*", prepared.out)[0])
        assert not re.search("sending|installing", fleet.run("apply").err)
        assert "Lisbon" in hermes.recall("city")

        fleet.inventory["sidecar"] = fleet.inventory["hosts"]["atlas"].pop("sidecar")
        fleet.inventory["notify"] = [ntfy.url("first-day")]
        borea = fleet.add_box("borea", ["ops"])
        impatient = fleet.start("apply", **IN_FOREGROUND)
        read_until(impatient, "borea: sending Hy-Memory")
        press_ctrl_c(impatient)
        assert "borea: new, and may not be serving yet" in fleet.finish(impatient, expect=1).err
        fleet.run("apply")

        bank = tmp_path / "bank.jsonl"
        bank.write_text(json.dumps({"content": "The kayak is red."}))
        assert "1 stored" in fleet.run("migrate", bank, "--from", "jsonl", "--agent", "ops").out

        borea.run("systemctl --user disable --now fleetmem-node.socket fleetmem-node.service")
        fleet.run("run", "--once")
        (alert,) = ntfy.messages("first-day")
        assert "sidecar_down on borea" in alert["message"]
        for command in re.search(r"Fix: (.*)", alert["message"])[1].split(";"):
            fleet.run(*shlex.split(command)[1:])
        assert "resolved: sidecar_down on borea" in fleet.run("run", "--once").err
        fleet.run("verify", "--deep")
