"""`plan` and `apply` for the sidecars of several hosts."""

from collections.abc import Collection, Sequence
from pathlib import Path

from fleetmem.controller.fleet import Fleet, caught
from fleetmem.controller.placements import Placement, Placements
from fleetmem.controller.plan import HostPlan, plan_host
from fleetmem.controller.rollout import roll_out
from fleetmem.controller.transport import Progress
from fleetmem.errors import FleetmemError
from fleetmem.inventory.model import Host

Results = dict[str, HostPlan | FleetmemError]


def plan_sidecars(
    fleet: Fleet, hosts: Sequence[Host], state_folder: Path, start_empty: Collection[str] = ()
) -> Results:
    remembered = Placements(state_folder).read()
    return fleet.each(hosts, caught(lambda host: plan_host(fleet, host, remembered, start_empty)))


def apply_sidecars(
    fleet: Fleet, hosts: Sequence[Host], state_folder: Path, start_empty: Collection[str], progress: Progress
) -> Results:
    """Each host's plan, once it has been carried out."""
    plans = plan_sidecars(fleet, hosts, state_folder, start_empty)

    def apply(host: Host) -> HostPlan:
        plan = plans[host.name]
        if isinstance(plan, FleetmemError):
            raise plan
        roll_out(fleet, plan, start_empty, lambda line: progress(f"{host.name}: {line}"))
        Placements(state_folder).record(Placement(ssh=host.ssh, root=host.root, spec=plan.spec))
        return plan

    return fleet.each(hosts, caught(apply), at_once=1)
