"""Looks at the sidecars that were started by hand on a host, and changes nothing.

Of the API it uses only /health and /info: a search removes near-duplicates, /status spends tokens, and even a
list is written to the pipeline log.
"""

import http.client
import json
import os
import pwd
import re
import struct
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from fleetmem.host.audit import settings
from fleetmem.host.audit.discovery import Found, FoundProcess, find_sidecars
from fleetmem.host.audit.log import read_log
from fleetmem.host.audit.owner import owner_of
from fleetmem.host.audit.pipeline import read_pipeline
from fleetmem.host.audit.profiles import find_profiles
from fleetmem.host.bank import census, locks
from fleetmem.host.call import HostError
from fleetmem.host.layout import BankFiles
from fleetmem.host.system import processes

_DEFAULT_DATA_DIR = "~/.hy_memory"
_DEFAULT_CAP = 2000
_STORES = {  # The file that the sidecar holds open, and where that is in a data folder.
    "chroma.sqlite3": "data/vector_db/chroma.sqlite3",
    "kuzu_db": "data/kuzu_db",
    "cache.db": "data/cache.db",
    "history.db": "data/history.db",
}
# Kuzu's: magic, storage version, the catalog's first page, its number of pages
_HEADER = struct.Struct("<4sQII")
_KNOWN_STORAGE = 39  # Kuzu 0.11
_PAGE, _MOST_PAGES = 4096, 256
# A string is its length in 8 bytes, then its text. The column's type is ARRAY of FLOAT, then the length.
_COLUMN = re.compile(rb"\x06\0{7}Memory.*?\x09\0{7}embedding\x35\x17\0\x21\x0c\0(.{8})", re.DOTALL)


def survey(port: int | None = None, data_dir: str | None = None) -> dict[str, object]:
    """The sidecar on `port`, or all. If there is none, who has that port and the graph in `data_dir`."""
    sidecars = [_examine(found) for found in find_sidecars(port)]
    homes = {Path.home(), *(Path(sidecar["home"]) for sidecar in sidecars if "home" in sidecar)}
    locker = None if sidecars else locks.holder(data_dir or _DEFAULT_DATA_DIR)
    return {
        "machine": os.uname().nodename,
        "login": _user_name(os.getuid()),
        "has_systemd": Path("/run/systemd/system").is_dir(),
        "now": time.time(),
        "sidecars": [sidecar for sidecar in sidecars if "obstacle" not in sidecar],
        "unseen": [sidecar for sidecar in sidecars if "obstacle" in sidecar],
        "profiles": find_profiles(homes),
        "port_holder": processes.port_holder(port) if port and not sidecars else None,
        "graph_holder": None if locker is None else processes.describe(locker),
    }


def _examine(found: Found) -> dict[str, Any]:
    process = found.process
    place = {**processes.describe(process.pid), "port": found.port}
    try:
        place["owner"] = _user_name(os.stat(f"/proc/{process.pid}").st_uid)
        if process.files is None:
            return place | {"obstacle": f"it belongs to {place['owner']}, so its settings are hidden"}
        if found.contained or _has_other_files(process):
            return place | {"obstacle": "it runs in a container, whose port or files are not this host's"}
        return place | _ask(found) | _inspect(process) | {"supervisor": owner_of(process.pid, found.port)}
    except (OSError, HostError) as error:
        return place | {"obstacle": str(error)}


def _has_other_files(process: FoundProcess) -> bool:
    log = process.file_named("hy_memory.log")
    return log is not None and not (log.exists() and log.samefile(f"/proc/{process.pid}/root{log}"))


def _inspect(process: FoundProcess) -> dict[str, Any]:
    started_at, variables = process.started_at(), process.environment()
    packages = settings.site_packages(process.pid)
    dotenv = settings.dotenv_file(packages) if packages else None
    if dotenv:
        variables = settings.parse_dotenv(dotenv.read_text(errors="replace")) | variables
    home = variables.get("HOME") or pwd.getpwuid(os.stat(f"/proc/{process.pid}").st_uid).pw_dir
    data_dir = _data_dir(process, variables.get("MEMORY_DATA_DIR", f"{home}/.hy_memory"))
    stores = {name: file for name in _STORES if (file := process.file_named(name))}
    if "MEMORY_GRAPH_DB_PATH" in variables:
        moved = _as_opened(process, variables["MEMORY_GRAPH_DB_PATH"])
        stores |= {"kuzu_db": moved} if str(moved) in (process.files or ()) else {}
    strays = {name: file for name, file in stores.items() if file != (data_dir / _STORES[name]).resolve()}
    log = process.file_named("hy_memory.log")
    venv = packages.parents[2] if packages and len(packages.parents) > 2 else None
    return {
        "started_at": started_at,
        "home": home,
        "python": str(venv / "bin/python") if venv and (venv / "pyvenv.cfg").exists() else None,
        "is_stock_server": process.is_stock_server and packages is not None,
        "dotenv": dotenv and str(dotenv),
        "dotenv_changed": dotenv is not None and dotenv.stat().st_mtime > started_at + 2,
        "variables": settings.disclose(variables),
        "cap_override": settings.cap_override(variables),
        "data_dir": str(data_dir),
        "stray_stores": sorted(map(str, strays.values())),
        "log": read_log(log, started_at) if log else {"is_open": False},
        "census": _census(stores.get("chroma.sqlite3"), data_dir, process, variables),
        "has_graph_file": BankFiles(data_dir).kuzu.exists(),
        "graph_open": "kuzu_db" in stores,
        "graph_dims": graph_width(stores["kuzu_db"]) if "kuzu_db" in stores else None,
        "pipeline": _pipeline(stores.get("cache.db"), variables),
    }


def _data_dir(process: FoundProcess, configured: str) -> Path:
    """The open files know best: a launcher may have set the variable where /proc does not show it."""
    folder = _as_opened(process, configured)
    history = process.file_named("data/history.db")
    return history.parents[1] if history and history != (folder / "data/history.db").resolve() else folder


def _as_opened(process: FoundProcess, path: str) -> Path:
    return Path(os.readlink(f"/proc/{process.pid}/cwd"), path).resolve()


def graph_width(file: Path) -> int | None:
    """The width of a graph's vectors, from the bytes of its catalog, since opening Kuzu would take its lock.

    None for a format that is not known. The holder of the lock must never call this: it would drop it.
    """
    with file.open("rb") as graph:
        header = graph.read(_HEADER.size).ljust(_HEADER.size, b"\0")
        magic, storage, first_page, pages = _HEADER.unpack(header)
        if (magic, storage) != (b"KUZU", _KNOWN_STORAGE):
            return None
        graph.seek(first_page * _PAGE)
        column = _COLUMN.search(graph.read(min(pages, _MOST_PAGES) * _PAGE))
    return int.from_bytes(column[1], "little") if column else None


def _census(
    file: Path | None, data_dir: Path, process: FoundProcess, variables: dict[str, str]
) -> dict[str, Any]:
    if variables.get("MEMORY_VECTOR_HOST"):
        return {"error": "the memories are on a store server, which an audit does not look into"}
    if (kind := variables.get("MEMORY_VECTOR_STORE", "").strip().lower()) in ("qdrant", "faiss"):
        usual = BankFiles(data_dir).vectors.resolve()
        if (folder := _as_opened(process, variables.get("MEMORY_PERSIST_DIR", str(usual)))) != usual:
            return {"error": f"{folder} lies outside the data folder"}
        found = census.census(str(data_dir))
        return (
            found
            if found.get("store", kind) == kind
            else {"error": f"{usual} also holds {found['store']}'s files"}
        )
    if file is None:
        return {"error": "the sidecar has no Chroma file open"}
    if file != BankFiles(data_dir).chroma.resolve():
        return {"error": f"{file} lies outside the data folder"}
    return census.census(str(data_dir))


def _pipeline(file: Path | None, variables: dict[str, str]) -> dict[str, Any]:
    if variables.get("MEMORY_PIPELINE_TRACE_ENABLED", "true").lower() not in ("true", "1", "yes", "on"):
        return {"error": "MEMORY_PIPELINE_TRACE_ENABLED turns the pipeline log off"}
    if file is None:
        return {"error": "the sidecar has no cache.db open, where the pipeline log is kept"}
    override, own = settings.cap_override(variables), variables.get("MEMORY_AGENT_MAX_TOKENS", "")
    return read_pipeline(file, override or (int(own) if own.isdecimal() else _DEFAULT_CAP), override)


def _ask(found: Found) -> dict[str, Any]:
    if found.address is None:
        return {"silence": f"it does not listen on port {found.port}"}
    reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(found.address, found.address)
    answers: dict[str, Any] = {"address": found.address}
    try:
        answers["version"] = str(json.loads(_get(reachable, found.port, "/info"))["version"])
        _get(reachable, found.port, "/health")
    except (OSError, http.client.HTTPException, ValueError, KeyError, TypeError) as error:
        answers["silence"] = f"it listens, but gives no healthy answer: {error}"
    return answers


def _get(address: str, port: int, path: str) -> bytes:
    with closing(http.client.HTTPConnection(address, port, timeout=15)) as connection:
        connection.request("GET", path)
        reply = connection.getresponse()
        if reply.status != 200:
            raise http.client.HTTPException(f"{path} answers {reply.status}")
        return reply.read(1 << 16)


def _user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)
