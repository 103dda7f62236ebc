"""What `bench` takes from a host: conversations from its journal, and the prompts of its own Hy-Memory."""

import contextlib
import json
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypedDict

from fleetmem.host.call import HostError
from fleetmem.host.layout import Layout, expand
from fleetmem.host.sqlite_files import open_database
from fleetmem.host.system import programs

_DAY = 86400
_CONVERSATIONS = "kind = 'add' AND state != 'dropped' AND user_id != :canary"


def latest(root: str, newest_format: int, canary: str, count: int) -> list[dict[str, Any]]:
    query = (
        f"SELECT body FROM writes JOIN texts ON write_id = id WHERE {_CONVERSATIONS} "
        "ORDER BY place DESC LIMIT :count"
    )
    with _journal(root, newest_format) as db:
        return [json.loads(body) for (body,) in db.execute(query, {"canary": canary, "count": count})]


def per_day(root: str, newest_format: int, canary: str, days: int) -> float:
    """The mean over the last days. A younger journal counts for its own age, and for one day at least."""
    now = time.time()
    query = f"SELECT total(received_at >= :since), min(received_at) FROM writes WHERE {_CONVERSATIONS}"
    with _journal(root, newest_format) as db:
        count, first = db.execute(query, {"canary": canary, "since": now - days * _DAY}).fetchone()
    return float(count / min(max((now - first) / _DAY, 1), days)) if count else 0.0


@contextlib.contextmanager
def _journal(root: str, newest_format: int) -> Iterator[sqlite3.Connection]:
    path = Layout(root).journal
    if not path.exists():
        raise HostError(f"there is no journal at {path}.")
    try:
        with contextlib.closing(open_database(path, timeout=10)) as db:
            if db.execute("PRAGMA user_version").fetchone()[0] > newest_format:
                raise HostError(f"{path} is from a newer fleetmem. Upgrade this one.")
            yield db
    except sqlite3.Error as error:
        raise HostError(f"cannot read {path}: {error}.") from error


_START = (
    "import sys; sys.path.insert(0, sys.argv[1]); import fleetmem_runner.prompts as p; p.main(sys.argv[2])"
)


class RenderedPrompts(TypedDict):
    version: str
    requests: list[dict[str, Any]]


def render(
    python: str, runner: dict[str, str], env: dict[str, str], conversations: list[Any], timeout: float
) -> RenderedPrompts:
    """`runner` holds the runner's source files by relative path, since an unmanaged host has none."""
    with tempfile.TemporaryDirectory(prefix="fleetmem-bench-") as scratch:
        package, result = Path(scratch, "fleetmem_runner"), Path(scratch, "requests.json")
        for name, source in runner.items():
            (package / name).parent.mkdir(parents=True, exist_ok=True)
            (package / name).write_text(source, encoding="utf-8")
        apart = {"HOME": scratch, "MEMORY_DATA_DIR": scratch, "MEMORY_LOG_DIR": scratch}
        quiet = {"MEMORY_PIPELINE_TRACE_ENABLED": "false", "ANONYMIZED_TELEMETRY": "False"}
        command = [expand(python), "-I", "-B", "-c", _START, scratch, result]
        stdin = json.dumps(conversations)
        programs.run("get Hy-Memory's prompts", command, timeout, stdin, env | apart | quiet)
        rendered: RenderedPrompts = json.loads(result.read_text())
        return rendered
