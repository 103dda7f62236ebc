"""An agent's keys on its host, in the runtime folder: a file that systemd and sh read alike, and its token."""

import hashlib
import re
import shutil
from pathlib import Path
from typing import Any

from fleetmem.host import durable
from fleetmem.host.call import HostError
from fleetmem.host.layout import expand
from fleetmem.host.system.secrets import read_secret, runtime_folder

# The one key that is no variable: it has a file of its own, so that it is in no process's environment.
TOKEN = "the agent's token"
_ASSIGNMENT = re.compile(r'^(\w+)="((?:[^"\\]|\\.)*)"$', re.MULTILINE | re.DOTALL)


def keys_file(home: str) -> Path | None:
    folder = runtime_folder()
    name = hashlib.sha256(bytes(expand(home).resolve())).hexdigest()[:16]
    return folder / f"hermes-{name}.env" if folder else None


def token_file(keys: str | Path) -> Path:
    return Path(keys).with_suffix(".token")


def temp_folder(keys: str | Path) -> Path:
    """For Hermes's terminal, which saves its environment in a file."""
    return Path(keys).with_suffix(".tmp")


def held(home: str) -> dict[str, str]:
    return _variables_in(keys_file(home))


def all_held() -> set[str]:
    """The values of every profile on this host."""
    files = folder.glob("hermes-*.env") if (folder := runtime_folder()) else ()
    return {value for file in files for value in _variables_in(file).values()}


def _variables_in(file: Path | None) -> dict[str, str]:
    text = file.read_bytes().decode() if file and file.exists() else ""
    return {name: re.sub(r"\\(.)", r"\1", value) for name, value in _ASSIGNMENT.findall(text)}


def compare(home: str, values: dict[str, str], host_files: dict[str, str]) -> dict[str, Any]:
    """Names only: no value leaves the host."""
    file, present = keys_file(home), held(home)
    if file and (token := read_secret(str(token_file(file)))):
        present[TOKEN] = token
    from_files = {name: read_secret(path) for name, path in host_files.items()}
    return {
        "file": file and str(file),
        "written_at": file.stat().st_mtime if file and file.exists() else None,
        "held": sorted(present),
        "stale": sorted(k for k, v in (values | from_files).items() if v and present.get(k, v) != v),
        "unreadable": sorted(host_files[name] for name, value in from_files.items() if value is None),
        "multiline": sorted(k for k, v in (values | from_files).items() if v and "\n" in v),
    }


def deliver(home: str, values: dict[str, str], host_files: dict[str, str]) -> str | None:
    """Returns the file, or None if the agent has no variables. It is left untouched if it is up to date."""
    keys = dict(values)
    for name, path in host_files.items():
        if (value := read_secret(path)) is None:
            raise HostError(
                f"cannot read host-file:{path}: it is missing, empty, not UTF-8 or not this user's to read."
            )
        keys[name] = value
    file = keys_file(home)
    if not keys:
        erase(home)
        return None
    if file is None:
        raise HostError("there is no private tmpfs folder for keys: neither /run/user/UID nor /dev/shm.")
    token = keys.pop(TOKEN, None)
    if token is None:
        token_file(file).unlink(missing_ok=True)
    elif read_secret(str(token_file(file))) != token:
        durable.write_file(token_file(file), token)
    if not keys:
        file.unlink(missing_ok=True)
        return None
    temp_folder(file).mkdir(mode=0o700, exist_ok=True)
    if held(home) != keys:
        escaped = {name: re.sub(r'([\\"$`])', r"\\\1", value) for name, value in keys.items()}
        durable.write_file(file, "".join(f'{name}="{value}"\n' for name, value in escaped.items()))
    return str(file)


def erase(home: str) -> None:
    if file := keys_file(home):
        file.unlink(missing_ok=True)
        token_file(file).unlink(missing_ok=True)
        if temp_folder(file).exists():
            shutil.rmtree(temp_folder(file))
