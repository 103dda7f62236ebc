"""The long-lived parts of a node, as windows and control requests are handed them."""

from dataclasses import dataclass

from fleetmem.node.courier import Courier
from fleetmem.node.journal.journal import Journal
from fleetmem.node.meter.server import Meter
from fleetmem.node.supervisor import Supervisor
from fleetmem.snapshots.shelf import Shelf


@dataclass(frozen=True)
class Parts:
    journal: Journal
    supervisor: Supervisor
    courier: Courier
    meter: Meter
    shelf: Shelf
