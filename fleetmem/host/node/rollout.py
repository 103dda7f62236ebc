"""What a host keeps of an `apply` that is under way: whose it is, and the rollback point."""

import time

from fleetmem.host.call import HostError
from fleetmem.host.layout import Layout
from fleetmem.host.node import records


def lease(root: str, owner: str, who: str, seconds: float) -> None:
    """Take or renew the right to change this host. With no seconds, give it up."""
    layout = Layout(root)
    layout.create()
    with records.locked(layout.lease_lock):
        held = records.read(layout.lease)
        left = held["until"] - time.time() if held else 0
        # More than was ever granted means that the clock was set back.
        if held and held["owner"] != owner and 0 < left <= held["seconds"]:
            raise HostError(
                f"another apply, by {held['who']}, is changing this host. Try again when it has ended, "
                f"or in {left + 1:.0f} s if it was killed."
            )
        if seconds:
            until = time.time() + seconds
            records.write(layout.lease, {"owner": owner, "who": who, "until": until, "seconds": seconds})
        else:
            layout.lease.unlink(missing_ok=True)


def begin(root: str, rollback_point: dict[str, object]) -> None:
    records.write(Layout(root).rollback_point, rollback_point)


def end(root: str) -> None:
    Layout(root).rollback_point.unlink(missing_ok=True)


def mark_bank_filled(root: str) -> None:
    """Tells the next node that its bank held memories. From then on the node keeps this record itself."""
    records.write(Layout(root).holdings, {"filled": True})
