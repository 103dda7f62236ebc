"""Each way to install gives a fleetmem that works far from the checkout."""

import json
import os
import re
import signal
import subprocess

import psutil
import pytest

from fleetmem import __version__
from tests.support.console import Client
from tests.support.fleet import LocalFleet
from tests.support.installed import ROOT, build_wheel, git_url, with_pip, with_uv_tool
from tests.support.real_fleet import settings_of_uv
from tests.support.tools import TOOLS, program
from tests.support.waiting import wait_until

long = pytest.mark.long


@pytest.mark.timeout(1500)
@pytest.mark.parametrize(
    ("source", "install", "options"),
    [
        # CI must not turn red by another project's release. The others take the newest, as a user does.
        pytest.param(build_wheel, with_uv_tool, ("-c", ROOT / "constraints.txt"), id="wheel-uv"),
        pytest.param(build_wheel, with_pip, (), id="wheel-pip", marks=long),
        pytest.param(git_url, with_uv_tool, (), id="git-uv", marks=long),
        pytest.param(git_url, with_pip, (), id="git-pip", marks=long),
    ],
)
def test_an_installed_fleetmem_runs_the_demo_and_rolls_out_over_ssh(
    source, install, options, tmp_path, gateway, ssh_client, ssh_host
):
    fleetmem = install(tmp_path, source(tmp_path), *options)
    packages = {path.name for path in fleetmem.resolve().parents[1].glob("lib/*/site-packages/*")}
    assert "fleetmem" in packages and not packages & {"chromadb", "kuzu", "hy_memory", "pytest"}

    host = ssh_host(variables="UV_OFFLINE=1")
    with LocalFleet(tmp_path / "fleet", gateway, hosts={"atlas": ["ops"]}) as fleet:
        fleet.program = [fleetmem]
        fleet.env |= ssh_client.env | settings_of_uv() | {"XDG_CACHE_HOME": str(TOOLS / "controller-cache")}
        fleet.inventory["hosts"]["atlas"]["ssh"] = host.name
        assert __version__ in fleet.run("--version").out
        assert "atlas: sending fleetmem-" in fleet.run("apply").err
        fleet.agent("ops").store("My city is Lisbon.")
        assert "Lisbon" in fleet.agent("ops").recall("city")
        fleet.run("verify")
        fleet.run("down")

    scratch = tmp_path / "scratch"
    output = run_demo(fleetmem, scratch)
    for claim in ("model is scripted", "of which 0 failed", "writes_too_fast", "token_cap_hit", "cleaned up"):
        assert claim in output
    assert [path for path in scratch.iterdir() if not path.match("uv-*.lock")] == []
    wait_until(lambda: not runs_in(scratch), "the nodes, which free their locks first, to end")


def runs_in(folder):
    return any(str(folder) in " ".join(p.info["cmdline"] or ()) for p in psutil.process_iter(["cmdline"]))


def follow_the_advice(fleetmem, folder):
    """As the page prints it, from a shell that knows nothing of the demo."""

    def typed(*words):
        return subprocess.run([fleetmem, *words], cwd=folder, capture_output=True, text=True).stdout

    assert "fleetmem alerts rebaseline atlas" in typed("alerts")
    checks = json.loads(typed("verify", "--limit", "atlas", "--json"))["checks"]
    assert [check["status"] for check in checks if check["check"] == "secrets"] == ["pass"]
    typed("alerts", "rebaseline", "atlas")
    wait_until(lambda: "writes_too_fast" not in typed("alerts"), "the alert to resolve")


def browse(url, token):
    client = Client(url)
    client.ask("/sign-in", {"link": token})
    assert "walnuts and pecans" in client.ask("/changes").text and "first frost" in client.ask("/writes").text
    assert (
        "concluded it from"
        in client.ask(re.search(r"/memories/pi/[\w-]+", client.ask("/memories?kind=schema").text)[0]).text
    )
    return client.ask("/static/vendor/uplot-1.6.32.js").status


def run_demo(fleetmem, scratch):
    """To its end, with a look at its console."""
    scratch.mkdir()
    env = os.environ | {"TMPDIR": str(scratch), "PYTHONUNBUFFERED": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    output, status = "", None
    with subprocess.Popen([fleetmem, "demo", "--serve"], cwd=scratch, env=env, **pipes) as demo:
        try:
            for line in demo.stdout:
                output += line
                if "Sign in to the console" in line:
                    status = browse(*line.split()[-1].split("/sign-in#"))
                    follow_the_advice(fleetmem, next(scratch.glob("fleetmem-demo-*")))
                    break
        finally:
            demo.send_signal(signal.SIGTERM)
        output += demo.stdout.read()
    assert (demo.returncode, status) == (0, 200), output
    return output


@long
def test_on_a_python_too_new_for_kuzu_the_demo_says_so_and_compiles_nothing(tmp_path):
    fleetmem = with_uv_tool(tmp_path, build_wheel(tmp_path), python=program("python"))
    demo = subprocess.run([fleetmem, "demo"], cwd=tmp_path, capture_output=True, text=True)
    assert demo.returncode == 1 and "Kuzu has no wheel for this Python" in demo.stderr
