"""The small JSON files under a host's root, among them those of an `apply` that is under way."""

import contextlib
import fcntl
import json
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from fleetmem.host import durable
from fleetmem.host.call import HostError
from fleetmem.host.layout import Layout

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


def lease_left(held: Mapping[str, Any] | None) -> float:
    left: float = held["until"] - time.time() if held else 0
    # More than was ever granted means that the clock was set back.
    return left if held and 0 < left <= held["seconds"] else 0


def lease(root: str, owner: str, who: str, seconds: float) -> None:
    """Take or renew the right to change this host. With no seconds, give it up."""
    layout = Layout(root)
    layout.create()
    with locked(layout.lease_lock):
        held = read(layout.lease)
        if held and held["owner"] != owner and (left := lease_left(held)):
            raise HostError(
                f"another apply, by {held['who']}, is changing this host. Try again when it has ended, "
                f"or in {left + 1:.0f} s if it was killed."
            )
        if seconds:
            until = time.time() + seconds
            write(layout.lease, {"owner": owner, "who": who, "until": until, "seconds": seconds})
        else:
            layout.lease.unlink(missing_ok=True)


def begin(root: str, rollback_point: dict[str, object]) -> None:
    write(Layout(root).rollback_point, rollback_point)


def end(root: str) -> None:
    Layout(root).rollback_point.unlink(missing_ok=True)


def mark_bank_filled(root: str) -> None:
    """Tells the next node that its bank held memories. From then on the node keeps this record itself."""
    write(Layout(root).holdings, {"filled": True})
