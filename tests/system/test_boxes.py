"""The boxes that other tests rely on behave as real hosts do."""

import subprocess

import pytest

ASK_GATEWAY = """
import sys, urllib.request
urllib.request.urlopen(sys.argv[1] + "/embeddings", b'{"model": "from-the-box", "input": "hello"}').read()
"""


def test_a_box_has_logins_user_units_a_lasting_disk_and_only_the_network_it_is_given(
    box, ssh_client, gateway
):
    def ssh(target, command):
        line = ["ssh", "-F", ssh_client.config, "-oBatchMode=yes", target, command]
        return subprocess.run(line, input="", capture_output=True, text=True, timeout=120).stdout.split()

    atlas = box("atlas")
    assert ssh("atlas", "whoami; uname -n; systemctl --user is-system-running") == [
        "agent",
        "atlas",
        "running",
    ]
    assert ssh(atlas.root_target, "whoami") == ["root"]

    assert atlas.run(f"python3 - {gateway.url}", input=ASK_GATEWAY, check=False).returncode
    atlas.let_reach(gateway.url)
    with pytest.raises(ConnectionRefusedError):
        atlas.connect(gateway.port + 1)

    atlas.cut_ssh()
    assert ssh("atlas", "whoami") == []
    unit = "[Service]\nExecStart=sleep infinity\n[Install]\nWantedBy=default.target\n"
    atlas.run("mkdir -p .config/systemd/user; cat > .config/systemd/user/idle.service", input=unit)
    atlas.run("systemctl --user enable idle; touch $XDG_RUNTIME_DIR/fleeting")

    for clean in (True, False):
        atlas.reboot(clean)
        assert atlas.run("systemctl --user is-active idle").stdout == "active\n"
    assert not atlas.path("/run/user/1000/fleeting").exists()
    assert ssh("atlas", "whoami") == ["agent"]
    atlas.run(f"python3 - {gateway.url}", input=ASK_GATEWAY)
    assert [call.model for call in gateway.calls] == ["from-the-box"]
