"""Calls reach a host that has only sshd and python3, and every way of failing is named."""

import functools
import shutil
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import fleetmem.host
from fleetmem.controller.transport import exchange
from fleetmem.controller.transport.base import HostUnreachableError
from fleetmem.controller.transport.ssh import SshTransport
from fleetmem.errors import FleetmemError
from tests.support.waiting import wait_until

SECRET = "a\\b 'c' \"d\" $e %f #g\né\U0001f511"
TRIAL = """
import os, subprocess, sys, time
from pathlib import Path
from fleetmem.host.call import HostError, report_progress

def echo(value):
    print("a call's own noise", end="", flush=True)
    return value

def look(secret):
    return {
        "home": str(Path.home()),
        "command": Path("/proc/self/cmdline").read_text() + str(os.environ),
        "modules": sorted(name for name in sys.modules if name.startswith("fleetmem.host.")),
    }

def wait_for_go():
    report_progress("waiting")
    deadline = time.monotonic() + 120
    while not (Path.home() / "go").exists() and time.monotonic() < deadline:
        time.sleep(0.01)
    report_progress("going")
    (Path.home() / "done").touch()

def refuse():
    raise HostError("the disk is full")

def break_on(secret):
    int(secret)
"""


@pytest.fixture(autouse=True)
def trial_functions(tmp_path, monkeypatch):
    """The package that is sent gains a module of functions that show how they were run."""
    package = shutil.copytree(fleetmem.host.__path__[0], tmp_path / "host")
    (package / "trial.py").write_text(TRIAL)
    monkeypatch.setattr(fleetmem.host, "__file__", str(package / "__init__.py"))
    monkeypatch.setattr(exchange, "_program", functools.cache(exchange._program.__wrapped__))


def run(host, call, timeout=120, progress=print, **arguments):
    return SshTransport(host.name).run(f"trial.{call}", arguments, timeout, progress)


def test_arguments_arrive_byte_for_byte_through_a_noisy_shell_on_one_connection(ssh_host):
    host = ssh_host(options=['ForceCommand printf "Welcome"; echo oops >&2; eval "$SSH_ORIGINAL_COMMAND"'])
    assert run(host, "echo", value=SECRET) == SECRET
    assert run(host, "echo", value=[SECRET * 200_000]) == [SECRET * 200_000]
    assert host.log.read_text().count("Accepted publickey") == 1


def test_a_call_leaves_no_file_and_shows_no_secret_and_loads_only_what_it_needs(ssh_host):
    host = ssh_host()
    seen = run(host, "look", secret="sk-very-secret")
    assert seen["home"] == str(host.home)
    assert "sk-very-secret" not in seen["command"]
    assert seen["modules"] == ["fleetmem.host.call", "fleetmem.host.trial"]
    assert not list(host.home.iterdir())


def test_progress_arrives_while_the_call_runs(ssh_host):
    host, heard = ssh_host(), []

    def hear(line):
        heard.append(line)
        (host.home / "go").touch()

    run(host, "wait_for_go", timeout=100, progress=hear)
    assert heard == ["waiting", "going"]


def test_a_failed_call_is_a_known_failure_that_quotes_no_argument(ssh_host):
    host = ssh_host()
    with pytest.raises(FleetmemError, match=r"^the disk is full$") as refused:
        run(host, "refuse")
    with pytest.raises(FleetmemError, match=r"ValueError at <fleetmem\.host\.trial>") as broken:
        run(host, "break_on", secret="sk-very-secret")
    assert refused.value.exit_code == broken.value.exit_code == 1
    assert "sk-very-secret" not in str(broken.value)


def test_a_cut_connection_is_unknown_and_the_call_still_ends(ssh_host):
    host = ssh_host()
    with pytest.raises(HostUnreachableError, match="cut off"):
        run(host, "wait_for_go", progress=lambda _: host.stop())
    (host.home / "go").touch()
    wait_until((host.home / "done").exists, "the call to finish")
    with pytest.raises(HostUnreachableError, match="Connection refused"):
        run(host, "echo", value=1)
    assert run(host.start(), "echo", value=1) == 1


def test_a_host_that_never_speaks_costs_only_the_timeout(ssh_client):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        ssh_client.add_host("mute", mute.getsockname()[1], "sam")
        with pytest.raises(HostUnreachableError, match=r"no answer within 0\.5 s"):
            SshTransport("mute").run("trial.echo", {"value": 1}, 0.5)


def test_an_unknown_host_key_or_a_refused_login_is_named(ssh_host, ssh_client):
    with pytest.raises(HostUnreachableError, match=r"Permission denied.*use a key"):
        run(ssh_host(options=["AuthorizedKeysFile none"]), "echo", value=1)
    ssh_client.known_hosts.write_text("")
    with pytest.raises(HostUnreachableError, match="Host key verification failed"):
        run(ssh_host(), "echo", value=1)


def test_a_missing_or_old_python_is_named_with_its_fix(ssh_host, tmp_path):
    programs = tmp_path / "bin"
    programs.mkdir()
    host = ssh_host(path=programs)
    with pytest.raises(FleetmemError, match=r"h1 has no python3\. Install Python 3\.11"):
        run(host, "echo", value=1)
    (programs / "python3").write_text(
        f"#!{sys.executable}\nimport sys\nsys.version_info = (3, 9, 2)\nexec(sys.argv[-1])\n"
    )
    (programs / "python3").chmod(0o755)
    with pytest.raises(FleetmemError, match=r"python3 on h1 is 3\.9\. Install Python 3\.11"):
        run(host, "echo", value=1)


def test_a_shell_that_eats_stdin_is_named(ssh_host):
    host = ssh_host(options=['ForceCommand read -r answer; eval "$SSH_ORIGINAL_COMMAND"'])
    with pytest.raises(HostUnreachableError, match="leave stdin alone") as eaten:
        run(host, "echo", value="sk-very-secret")
    assert "sk-very-secret" not in str(eaten.value)


@pytest.mark.parametrize("habit", ["SessionType none", "StdinNull yes", "ForkAfterAuthentication yes"])
def test_an_alias_that_the_user_keeps_for_a_tunnel_still_carries_calls(ssh_host, ssh_client, habit):
    host = ssh_host()
    with ssh_client.config.open("a") as config:
        config.write(f"  {habit}\n")
    assert run(host, "echo", timeout=30, value=1) == 1


def test_an_ssh_too_old_to_know_those_settings_is_not_given_them(ssh_host, tmp_path, monkeypatch):
    old = tmp_path / "ssh/ssh"
    old.write_text(f'#!/bin/bash\nexec {shutil.which("ssh")} "${{@/#-oStdinNull/-oSomethingNewer}}"\n')
    old.chmod(0o755)
    monkeypatch.setenv("PATH", str(old.parent), prepend=":")
    monkeypatch.setattr(SshTransport, "_ssh_is_old", False)  # and put back afterwards
    assert run(ssh_host(), "echo", value=1) == 1


def test_a_server_that_hangs_up_in_good_order_before_its_greeting_is_tried_again(ssh_client):
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        ssh_client.add_host("busy", server.getsockname()[1], "anyone")
        call = pool.submit(SshTransport("busy").run, "trial.echo", {}, 120)
        server.settimeout(20)
        for _ in range(2):
            with server.accept()[0] as caller:
                caller.recv(1000)
        server.close()
        assert isinstance(call.exception(), HostUnreachableError)


def test_an_sshd_with_too_many_callers_is_tried_again(ssh_host):
    host = ssh_host(options=["MaxStartups 1", "LogLevel DEBUG"])

    def hold_the_only_place():
        caller = socket.create_connection(("127.0.0.1", host.port))
        return caller if caller.recv(4) == b"SSH-" else caller.close()

    def drops():
        return host.log.read_text().count("drop connection")

    with ThreadPoolExecutor() as pool:
        with wait_until(hold_the_only_place, "sshd to greet"):
            before = drops()
            call = pool.submit(run, host, "echo", value=1)
            wait_until(lambda: drops() > before, "sshd to turn the call away")
        assert call.result() == 1
