"""Gives a host that has lost its root a node again, for a restore to fill."""

import time
from pathlib import Path

from fleetmem.controller.fleet import Fleet
from fleetmem.controller.install.environments import install
from fleetmem.controller.install.lifecycle import require_supervisor, start_node
from fleetmem.controller.rollout.locks import leased, sole_apply
from fleetmem.controller.rollout.obstacles import in_the_way
from fleetmem.controller.state.grants import Grants
from fleetmem.controller.state.placements import Placement, Placements
from fleetmem.controller.transport.base import Progress
from fleetmem.errors import FleetmemError
from fleetmem.host.node.records import mark_bank_filled
from fleetmem.host.node.recovery import allow_takeover
from fleetmem.inventory.model import Host
from fleetmem.protocol.requests import Inject, RestorePlan
from fleetmem.protocol.spec import Applied
from fleetmem.protocol.windows import Snapshot


def plan_recovery(host: Host, copy: Snapshot, *, refit: bool = False) -> RestorePlan:
    """There is no node to ask, and no journal to replay. Without `refit`, the copy must fit the inventory."""
    assert host.spec
    if (misfit := copy.misfit(host.spec.sidecar)) and not refit:
        raise FleetmemError(f"{host.name}: {misfit}. Pin those, or name another copy with --snapshot.")
    return RestorePlan(snapshot=copy, replay=0, left_out=0, other_journal=True)


def reinstall(fleet: Fleet, host: Host, state_folder: Path, progress: Progress) -> None:
    """The node is told that its bank held memories. So it journals writes, and serves no empty bank."""
    assert host.spec
    link, spec = fleet.link(host), host.spec
    secrets = fleet.secrets.resolve(spec.injected_references)
    with sole_apply(state_folder), leased(link, state_folder, progress):
        seen = link.observe()
        if seen.installation or seen.unreachable or seen.report:
            raise FleetmemError(seen.unreachable or "it has a node again. See `fleetmem status`.")
        if obstacles := in_the_way(link, spec, seen, of_bank=True):
            raise FleetmemError("\n  ".join(obstacles))
        require_supervisor(link, progress)
        interpreters, now = install(link, spec, progress), time.time()
        link.remote(mark_bank_filled)(host.root)
        if spec.replica:
            link.remote(allow_takeover)(host.root)
        progress("starting a node, which journals writes until the bank is back")
        applied = Applied(spec=spec, runner_python=interpreters.runner, applied_at=now, installed_at=now)
        start_node(link, applied, interpreters.node, progress)
        link.call(Inject(secrets=secrets))
        Placements(state_folder).record(Placement(ssh=host.ssh, root=host.root, spec=spec))
        Grants(fleet.inventory, state_folder).record([host], ())
