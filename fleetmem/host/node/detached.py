"""Starts the node as a plain process, for `supervisor: process`."""

import os
import subprocess
import threading

from fleetmem.host.layout import Layout
from fleetmem.host.node import control

# The operator's shell may hold a Vault token or keys, so the node gets only these.
SETTINGS = ("TZ", "SSL_CERT_FILE", "SSL_CERT_DIR")  # a unit keeps these too
_INHERITED = ("HOME", "PATH", "LANG", *SETTINGS)


def environment() -> dict[str, str]:
    return {name: os.environ[name] for name in _INHERITED if name in os.environ}


def start(root: str, python: str, timeout: float) -> int:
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
    control.await_answer(root, timeout, has_ended=lambda: process.returncode is not None)
    return process.pid
