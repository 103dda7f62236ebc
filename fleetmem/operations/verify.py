"""Compare what each host really does with the inventory."""

from collections.abc import Sequence

from fleetmem.checks.host import check_host
from fleetmem.checks.proofs import canary_verdict
from fleetmem.checks.secrets import against_source
from fleetmem.checks.upkeep import with_missed_digest
from fleetmem.checks.verdict import Check
from fleetmem.controller.state.placements import declares_profiles
from fleetmem.controller.verify import verify_unmanaged
from fleetmem.errors import FleetmemError
from fleetmem.inventory.model import Host
from fleetmem.operations.events import Listener, stage
from fleetmem.operations.fleet import OpenFleet
from fleetmem.protocol.replica import ReadBackReplica
from fleetmem.protocol.requests import CanaryResult, Inject, RunCanary


def run(fleet: OpenFleet, limit: Sequence[str], listener: Listener, *, deep: bool = False) -> list[Check]:
    """Without `deep`, it spends and changes nothing."""
    with stage(listener, "the canaries' writes" if deep else "the hosts' reports"):
        results = fleet.each(fleet.inventory.select(limit), lambda host: _verify_host(fleet, host, deep))
    return [check for checks in results.values() for check in checks]


def _verify_host(fleet: OpenFleet, host: Host, deep: bool) -> list[Check]:
    checks = _verify_sidecar(fleet, host, deep)
    if not declares_profiles(fleet.inventory, host):
        return checks
    from fleetmem.controller.profiles.survey import verify_profiles

    return checks + verify_profiles(fleet, host, deep=deep)


def _verify_sidecar(fleet: OpenFleet, host: Host, deep: bool) -> list[Check]:
    if host.spec is None:
        return []
    if not host.managed:
        return verify_unmanaged(fleet, host)
    canary = [_canary(fleet, host)] if deep else []  # first, so that the other checks see its calls
    secrets, trouble = {}, None
    read_back = [ReadBackReplica()] if deep and host.spec.replica else []
    try:
        secrets = fleet.secrets.resolve(host.spec.injected_references)
    except FleetmemError as error:
        trouble = error
    seen, replies = fleet.link(host).observe_with(Inject(secrets=secrets, dry_run=True), *read_back)
    stale = bool(replies and replies[0].changed)
    checks = with_missed_digest(check_host(host.spec, seen), seen.report, fleet.inventory, host)
    fresh = {check.check for check in canary}
    return [against_source(c, trouble, stale=stale) for c in checks if c.check not in fresh] + canary


def _canary(fleet: OpenFleet, host: Host) -> Check:
    try:
        result = fleet.link(host).call(RunCanary())
    except FleetmemError as error:
        result = CanaryResult(passed=None, evidence=str(error))
    return canary_verdict(host.name, result)
