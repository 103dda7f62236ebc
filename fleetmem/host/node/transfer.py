"""Carries a snapshot's files to and from the controller, a piece at a time."""

import base64
import os
import shutil

from fleetmem.host import durable
from fleetmem.host.layout import Layout


def read(root: str, name: str, offset: int, length: int) -> str:
    with (Layout(root).snapshots / name).open("rb") as file:
        file.seek(offset)
        return base64.b64encode(file.read(length)).decode()


def write(root: str, name: str, offset: int, piece: str) -> None:
    path = Layout(root).snapshots / name
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.seek(offset)
        file.write(base64.b64decode(piece))
        file.truncate()


def publish(root: str, draft: str, name: str) -> None:
    snapshots = Layout(root).snapshots
    durable.sync_tree(snapshots / draft)
    if (snapshots / name).exists():
        shutil.rmtree(snapshots / name)
    durable.rename(snapshots / draft, snapshots / name)
