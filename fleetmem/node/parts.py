"""The long-lived parts of a node, as windows and control requests are handed them."""

from dataclasses import dataclass

from fleetmem.node.delivery.courier import Courier
from fleetmem.node.journal.journal import Journal
from fleetmem.node.meter.server import Meter
from fleetmem.node.supervisor.supervisor import Supervisor
from fleetmem.protocol.spec import HostSpec
from fleetmem.snapshots.folder import SnapshotFolder


@dataclass(frozen=True)
class NodeParts:
    journal: Journal
    supervisor: Supervisor
    courier: Courier
    meter: Meter
    snapshots: SnapshotFolder

    @property
    def spec(self) -> HostSpec:
        return self.supervisor.applied.spec
