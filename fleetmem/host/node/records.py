"""The small JSON files that are kept under a host's root."""

import contextlib
import fcntl
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from fleetmem.host import durable
from fleetmem.host.call import HostError

FORMAT = 1


def read(path: Path) -> dict[str, Any] | None:
    try:
        record = json.loads(path.read_text(encoding="utf-8"))
        is_newer = record.pop("format") != FORMAT
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise HostError(f"{path} is damaged. Move it away, and apply again.") from error
    if is_newer:
        raise HostError(f"{path} is from a newer fleetmem. Upgrade this one.")
    return dict(record)


def write(path: Path, record: Mapping[str, Any]) -> None:
    durable.write_file(path, json.dumps({"format": FORMAT, **record}, indent=2))


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """A call outlives a cut connection, so the next `apply` may find it still at work, and waits."""
    path.touch(mode=0o600)
    with path.open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
