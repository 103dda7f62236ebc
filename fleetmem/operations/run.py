"""Watch the fleet: inject secrets, start the digests, and send alerts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from fleetmem.alerts.lifecycle import Alert
from fleetmem.daemon.daemon import Daemon, open_daemon
from fleetmem.operations.events import Listener, ProgressLine, progress_to

if TYPE_CHECKING:
    from fleetmem.daemon.loop import Loop


class PassResult(NamedTuple):
    alerts: list[Alert]  # the firing ones
    unsent: Sequence[str]  # why any message was not sent


def once(inventory_file: Path, state_folder: Path, listener: Listener) -> PassResult:
    """One pass, with the windows that are due."""
    with _opened(inventory_file, state_folder, listener) as daemon:
        alerts = daemon.once()
    return PassResult(alerts, daemon.dispatch.problems)


@contextmanager
def watching(inventory_file: Path, state_folder: Path, listener: Listener) -> Iterator[tuple[Daemon, "Loop"]]:
    """The controller, for a page to read, and its loop, for the caller to run and to stop."""
    from fleetmem.daemon.loop import Loop

    with _opened(inventory_file, state_folder, listener) as daemon:
        yield daemon, Loop(daemon)


@contextmanager
def _opened(inventory_file: Path, state_folder: Path, listener: Listener) -> Iterator[Daemon]:
    with open_daemon(inventory_file, state_folder, progress_to(listener)) as daemon:
        if not daemon.inventory.notify and not daemon.inventory.policies.alerts.alertmanager:
            listener(ProgressLine("The inventory has no `notify`, so alerts are only logged."))
        yield daemon
