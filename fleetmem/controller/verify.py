"""Checks a sidecar that was started by hand, for `verify` and for the controller."""

from fleetmem.checks.process import check_sidecar
from fleetmem.checks.verdict import Check
from fleetmem.controller.fleet import Fleet
from fleetmem.errors import FleetmemError
from fleetmem.inventory.model import Host


def verify_unmanaged(fleet: Fleet, host: Host) -> list[Check]:
    from fleetmem.audit.verdicts import check_unmanaged

    try:
        return check_unmanaged(fleet.link(host).transport, host, fleet.inventory.agents.values())
    except FleetmemError as error:
        return [check_sidecar.about(host.name).unknown(str(error))]
