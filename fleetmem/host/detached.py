"""Starts the node as a plain process, for `supervisor: process`."""

import os
import subprocess
import threading
import time

from fleetmem.host import node
from fleetmem.host.errand import ErrandError
from fleetmem.host.layout import Layout

# The operator's shell may hold a Vault token or keys, so the node gets only these.
_INHERITED = ("HOME", "PATH", "LANG", "TZ", "SSL_CERT_FILE", "SSL_CERT_DIR")


def environment() -> dict[str, str]:
    return {name: os.environ[name] for name in _INHERITED if name in os.environ}


def start(root: str, python: str, patience: float) -> int:
    """Returns the node's pid once its control socket answers."""
    layout = Layout(root)
    log = os.open(layout.log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    try:
        process = subprocess.Popen(
            [python, "-I", "-m", "fleetmem.node", str(layout.root)],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=layout.root,
            env=environment(),
            start_new_session=True,
        )
    finally:
        os.close(log)
    # Reaps the node if it ends while this process still runs.
    threading.Thread(target=process.wait, daemon=True).start()
    deadline = time.monotonic() + patience
    while node.exchange(root, [], patience)["replies"] is None:
        if process.returncode is not None or time.monotonic() > deadline:
            last_lines = "\n  ".join(node.read_log(root, 5)["lines"])
            raise ErrandError(f"the node did not start. Its log ends:\n  {last_lines}")
        time.sleep(0.05)
    return process.pid
