"""Looks at hosts, and has what it sees judged."""

from collections.abc import Sequence

from fleetmem.checks.host import check_host
from fleetmem.checks.missed_digest import with_missed_digest
from fleetmem.checks.secrets import against_source
from fleetmem.checks.subject import Verdicts
from fleetmem.checks.verdict import Check, Status
from fleetmem.controller.fleet import Fleet
from fleetmem.controller.state.profiled_hosts import declares_profiles
from fleetmem.errors import FleetmemError
from fleetmem.inventory.model import Host
from fleetmem.protocol.requests import CanaryResult, Inject, RunCanary


def verify_hosts(fleet: Fleet, hosts: Sequence[Host], *, deep: bool = False) -> list[Check]:
    results = fleet.each(hosts, lambda host: verify_host(fleet, host, deep=deep))
    return [check for checks in results.values() for check in checks]


def verify_host(fleet: Fleet, host: Host, *, deep: bool = False) -> list[Check]:
    checks = _verify_sidecar(fleet, host, deep)
    if not declares_profiles(fleet.inventory, host):
        return checks
    from fleetmem.controller.profiles.survey import verify_profiles

    return checks + verify_profiles(fleet, host, deep=deep)


def _verify_sidecar(fleet: Fleet, host: Host, deep: bool) -> list[Check]:
    if host.spec is None:
        return []
    if not host.managed:
        return verify_unmanaged(fleet, host)
    canary = [_canary(fleet, host)] if deep else []  # first, so that the other checks see fresh sightings
    secrets, trouble = {}, None
    try:
        secrets = fleet.secrets.resolve(host.spec.sidecar.injected_references)
    except FleetmemError as error:
        trouble = error
    seen, replies = fleet.link(host).observe_with(Inject(secrets=secrets, dry_run=True))
    stale = bool(replies and replies[0].changed)
    checks = with_missed_digest(check_host(host.spec, seen), seen.report, fleet.inventory, host)
    fresh = {check.check for check in canary}
    return [against_source(c, trouble, stale=stale) for c in checks if c.check not in fresh] + canary


def verify_unmanaged(fleet: Fleet, host: Host) -> list[Check]:
    from fleetmem.audit.unmanaged import check_unmanaged

    try:
        return check_unmanaged(fleet.link(host).transport, host, fleet.inventory.agents.values())
    except FleetmemError as error:
        return [Verdicts(host.name, "sidecar", "serving").unknown(str(error))]


def _canary(fleet: Fleet, host: Host) -> Check:
    try:
        result = fleet.link(host).call(RunCanary())
    except FleetmemError as error:
        result = CanaryResult(passed=None, evidence=str(error))
    status, actual = {
        True: (Status.PASS, "recalled"),
        False: (Status.FAIL, "lost"),
        None: (Status.UNKNOWN, "unknown"),
    }[result.passed]
    fix = "" if result.passed else f"fleetmem logs {host.name}"
    return Check(
        host=host.name,
        check="canary",
        status=status,
        expected="recalled",
        actual=actual,
        evidence=result.evidence,
        fix=fix,
    )
