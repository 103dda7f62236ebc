import os
import signal
import subprocess
import sys
import urllib.request

import psutil

from fleetmem.demo.stage import hy_memory_python


def test_the_demo_shows_both_alerts_serves_its_page_and_leaves_nothing_behind(tmp_path):
    hy_memory_python()  # installed first, since uv leaves lock files of its own in TMPDIR
    command = [sys.executable, "-m", "fleetmem", "demo", "--serve"]
    env = os.environ | {"TMPDIR": str(tmp_path), "PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as demo:
        try:
            output = ""
            for line in demo.stdout:
                output += line
                if "status page is at" in line:
                    with urllib.request.urlopen(line.split()[-1], timeout=60) as page:
                        assert page.status == 200
                    break
        finally:
            demo.send_signal(signal.SIGTERM)
        output += demo.stdout.read()

    assert demo.returncode == 0, output
    for claim in (
        "model is scripted",
        "of which 0 failed",
        "writes_too_fast",
        "token_cap_hit",
        "status page",
        "cleaned up",
    ):
        assert claim in output
    assert list(tmp_path.iterdir()) == []
    assert not [
        p for p in psutil.process_iter(["cmdline"]) if str(tmp_path) in " ".join(p.info["cmdline"] or ())
    ]
