"""Tab, pressed in a real bash."""

import os
import subprocess
import sysconfig

from tests.support.installed import ROOT


def after_tab(folder, *typed):
    """Each line as it stands once bash has completed it, and all that appeared besides."""
    keys = 'eval "$(fleetmem completion bash)"\n' + "".join(f"{line}\t\x01echo \n" for line in typed)
    env = {"HOME": str(folder), "PATH": f"{sysconfig.get_path('scripts')}:{os.defpath}", "TERM": "dumb"}
    bash = subprocess.run(
        ["bash", "--norc", "-i"],
        input=keys,
        env=env,
        cwd=folder,
        capture_output=True,
        text=True,
        start_new_session=True,
        timeout=300,
    )
    return bash.stdout.splitlines(), bash.stderr


def test_commands_hosts_groups_agents_and_files_are_completed(tmp_path):
    for name in ("inventory.yaml", "other.yaml"):
        text = (ROOT / "inventory.yaml").read_text()
        (tmp_path / name).write_text(text if name == "inventory.yaml" else text.replace("atlas", "athos"))
    completed = {
        "fleetmem veri": "fleetmem verify",
        "fleetmem repair graph at": "fleetmem repair graph atlas",
        "fleetmem plan --limit here,bo": "fleetmem plan --limit here,bots",
        "fleetmem export hou": "fleetmem export household",
        "fleetmem -i oth": "fleetmem -i other.yaml",
        "fleetmem -i other.yaml logs at": "fleetmem -i other.yaml logs athos",
    }
    assert after_tab(tmp_path, *completed)[0] == list(completed.values())


def test_a_broken_inventory_completes_nothing_and_says_nothing(tmp_path):
    (tmp_path / "inventory.yaml").write_text("hosts: [atlas\n")
    lines, screen = after_tab(tmp_path, "fleetmem logs at")
    assert lines == ["fleetmem logs at"]
    assert "inventory.yaml" not in screen and "Traceback" not in screen
