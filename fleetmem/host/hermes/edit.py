"""Changes a profile's files as the controller decided: backed up first, with their owner and mode kept."""

import json
import os
import shutil
import stat
import tempfile
import time
from pathlib import Path
from typing import Any

from fleetmem.host import durable
from fleetmem.host.call import HostError
from fleetmem.host.hermes import gateway
from fleetmem.host.hermes import keys as hermes_keys
from fleetmem.host.hermes.survey import read, records_folder
from fleetmem.host.layout import expand

_SCRUBBED = b"REMOVED-BY-FLEETMEM"


def carry_out(
    root: str,
    agent: str,
    home: str,
    files: list[dict[str, Any]],
    links: dict[str, str],
    scrub: list[str],
    keys: dict[str, Any],
    record: dict[str, Any],
    reload: bool | None,
) -> None:
    """`scrub` holds the keys that are leaving the disk. `reload` says whether the unit is the system's."""
    for file in files:
        # Hermes takes no lock on its files, so this is as close as a check can come to the write.
        if read(Path(file["path"])).get("text") != file["before"]:
            raise HostError(f"{file['path']} changed while fleetmem was reading it. Apply again.")
    hermes_keys.deliver(home, **keys)
    expand(root).mkdir(mode=0o700, parents=True, exist_ok=True)
    backups = records_folder(root) / "backups" / agent
    backups.mkdir(mode=0o700, parents=True, exist_ok=True)
    _back_up(backups, files, [Path(home, name) for name in links], scrub)
    _make_folder(Path(home))
    for file in files:
        if file["after"] is None:
            Path(file["path"]).unlink(missing_ok=True)
        else:
            _write(Path(file["path"]), file["after"], file["mode"])
    for name, target in links.items():
        link = Path(home, name)
        _make_folder(link.parent)
        link.unlink(missing_ok=True)
        link.symlink_to(target)
        _own_like(link, link.parent.stat())
    if reload is not None:
        gateway.reload_units(system=reload)
    if files or links:
        record = record | {"changed_at": time.time()}
    durable.write_file(records_folder(root) / f"{agent}.json", json.dumps(record, indent=2))


def create(paths: dict[str, str | None], home: str) -> None:
    """Makes folders, and files with their first text, for the profile's owner. What exists stays as it is."""
    owner = expand(home).stat()
    for name, text in paths.items():
        path = expand(name)
        _make_folder(path if text is None else path.parent, owner)
        if text is not None and not os.path.lexists(path):
            _write(path, text, 0o644)
            _own_like(path, owner)


def release(root: str, agent: str, home: str | None) -> None:
    """Forget an agent. With a `home`, take back its keys and its drop-in too. The profile stays."""
    if home is not None:
        hermes_keys.erase(home)
        unit = gateway.unit_of(expand(home).resolve())
        if unit and unit["writable"] and os.path.exists(unit["drop_in"]):
            os.unlink(unit["drop_in"])
            if unit["installed"]:
                gateway.reload_units(unit["system"])
    (records_folder(root) / f"{agent}.json").unlink(missing_ok=True)


def _back_up(backups: Path, files: list[dict[str, Any]], links: list[Path], scrub: list[str]) -> None:
    def scrubbed(content: bytes) -> bytes:
        for key in sorted(scrub, key=len, reverse=True):
            content = content.replace(key.encode(), _SCRUBBED)
        return content

    for earlier in filter(Path.is_file, backups.glob("*/*")) if scrub else ():
        earlier.write_bytes(scrubbed(earlier.read_bytes()))
    replaced = [file for file in files if file["before"] is not None]
    in_the_way = [link for link in links if link.exists() and not link.is_symlink()]
    if not replaced and not in_the_way:
        return
    folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%dT%H%M%SZ-", time.gmtime()), dir=backups))
    for file in replaced:
        durable.write_file(folder / Path(file["path"]).name, scrubbed(file["before"].encode()).decode())
    for link in in_the_way:
        shutil.move(link, folder)


def _write(path: Path, text: str, mode: int) -> None:
    path = path.resolve()  # a link into the user's dotfiles stays a link
    _make_folder(path.parent)
    like = path.stat() if path.exists() else None
    descriptor, name = tempfile.mkstemp(prefix=f".{path.name}.", dir=path.parent)
    partial = Path(name)
    try:
        with open(descriptor, "wb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(descriptor)
        _own_like(partial, like or path.parent.stat())
        partial.chmod(stat.S_IMODE(like.st_mode) if like else mode)
        durable.rename(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def _make_folder(folder: Path, like: os.stat_result | None = None) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent, like)
        folder.mkdir(mode=0o700)
        _own_like(folder, like or folder.parent.stat())


def _own_like(path: Path, like: os.stat_result) -> None:
    """Hermes takes a file that it cannot read for an empty one, so root must leave none of its own."""
    if os.getuid() == 0 or (like.st_uid == os.getuid() and like.st_gid in os.getgroups()):
        os.chown(path, like.st_uid, like.st_gid, follow_symlinks=False)
