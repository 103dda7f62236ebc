"""Looks for a secret wherever it must not be."""

from pathlib import Path

import psutil


def places_holding(secret, folder, texts=(), pids=()):
    """Files under `folder`, any command line on the machine, the environments of `pids`, and `texts`."""
    needle = secret.encode()
    found = [f"output {number}" for number, text in enumerate(texts) if secret in text]
    for path in Path(folder).rglob("*"):
        try:
            if path.is_file() and not path.is_symlink() and needle in path.read_bytes():
                found.append(str(path))
        except FileNotFoundError:
            continue
    for process in psutil.process_iter(["cmdline"]):
        if secret in " ".join(process.info["cmdline"] or ()):
            found.append(f"the command line of {process.pid}")
    return found + [
        f"the environment of {pid}" for pid in pids if needle in Path(f"/proc/{pid}/environ").read_bytes()
    ]
