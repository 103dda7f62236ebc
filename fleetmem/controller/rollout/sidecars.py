"""`plan` and `apply` for the sidecars of several hosts."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fleetmem.controller.fleet import Fleet, caught
from fleetmem.controller.rollout.locks import leased, sole_apply
from fleetmem.controller.rollout.plan import Action, HostPlan, plan_host
from fleetmem.controller.state.placements import Placement, Placements
from fleetmem.controller.transport.base import Progress
from fleetmem.errors import FleetmemError
from fleetmem.inventory.model import Host, has_node

Results = dict[str, HostPlan | FleetmemError]

_INSTALLS_AT_ONCE = 8
_UNWATCHED = (
    "warning: no controller is running here, so after a reboot a node will journal, and recall by words alone, "
    "until the next apply. Keep one running: fleetmem service install"
)


def plan_sidecars(fleet: Fleet, hosts: Sequence[Host], state_folder: Path) -> Results:
    remembered = Placements(state_folder).read()
    plans = fleet.each(hosts, caught(lambda host: plan_host(fleet, host, remembered)))
    first = next((plan for plan in plans.values() if isinstance(plan, HostPlan)), None)
    if first and (strays := _left_the_inventory(fleet, remembered)):
        plans[first.host.name] = replace(first, notes=[*first.notes, *strays])
    return plans


def apply_sidecars(
    fleet: Fleet, hosts: Sequence[Host], state_folder: Path, start_empty: Collection[str], progress: Progress
) -> Results:
    """Each host's plan, once it has been carried out."""
    with sole_apply(state_folder):
        placements = Placements(state_folder)
        remembered = placements.read()
        results = fleet.each(hosts, caught(lambda host: plan_host(fleet, host, remembered, start_empty)))
        plans = [plan for plan in results.values() if isinstance(plan, HostPlan)]
        for plan in plans:
            for note in () if plan.refusals else plan.notes:
                progress(f"{plan.host.name}: note: {note}")
            if plan.action is Action.NOTHING and remembered.get(plan.host.name) != _placement(plan):
                placements.record(_placement(plan))
        if due := [plan for plan in plans if plan.action is not Action.NOTHING]:
            results |= _Run(fleet, state_folder, start_empty, progress).carry_out(due)
    for line in _left_the_inventory(fleet, remembered):
        progress(f"note: {line}")
    injected = any(isinstance(p, HostPlan) and p.spec.injected_references for p in results.values())
    if injected and fleet.history and not fleet.history.controller_is_running():
        progress(_UNWATCHED)
    return results


def prepare_sidecars(fleet: Fleet, hosts: Sequence[Host], state_folder: Path, progress: Progress) -> Results:
    """Each host's plan, once the host has all that carrying it out will need."""
    from fleetmem.controller.rollout.host import prepare

    def prepared(host: Host) -> HostPlan:
        plan = plan_host(fleet, host, Placements(state_folder).read())
        prepare(fleet, plan, lambda line: progress(f"{host.name}: {line}"))
        return plan

    with sole_apply(state_folder):
        return fleet.each(hosts, caught(prepared), _INSTALLS_AT_ONCE)


@dataclass(frozen=True)
class _Run:
    fleet: Fleet
    state_folder: Path
    start_empty: Collection[str]
    progress: Progress

    def carry_out(self, plans: list[HostPlan]) -> Results:
        """Hosts in use go one at a time, and first. New ones have nothing to lose, and go side by side."""
        # Imported late, here and below, so that an apply with nothing to do stays quick.
        from fleetmem.controller.rollout.host import BadChangeError, CutOffError

        results: Results = {}
        by_name = {plan.host.name: plan for plan in plans}
        attempt = caught(lambda host: self._apply(by_name[host.name]))
        # One that was interrupted may be running a bad change, which no other host should get before it is judged.
        in_use = [plan for plan in plans if plan.seen.installation]
        for plan in sorted(in_use, key=lambda plan: plan.seen.rollback_point is None):
            try:
                results[plan.host.name] = result = attempt(plan.host)
            except KeyboardInterrupt as interrupt:
                for name, earlier in results.items():
                    interrupt.add_note(f"{name}: {'done.' if isinstance(earlier, HostPlan) else earlier}")
                interrupt.add_note(f"{plan.host.name}: {self._settle(plan)}")
                raise
            if isinstance(result, BadChangeError | CutOffError):
                stopped = type(result)(f"left as it was, since the rollout stopped at {plan.host.name}.")
                return dict.fromkeys(by_name, stopped) | results
        new = [plan.host for plan in plans if plan.seen.installation is None]
        try:
            return results | self.fleet.each(new, attempt, _INSTALLS_AT_ONCE)
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(f"{', '.join(host.name for host in new)}: new, and may not be serving yet.")
            raise

    def _settle(self, plan: HostPlan) -> str:
        """After Ctrl-C, takes a host in mid-change to one end or the other, as the next `apply` would."""
        host = plan.host
        try:
            seen = self.fleet.link(host).observe()
            if seen.unreachable and seen.installation is None:
                return f"its state is not known: {seen.unreachable}"
            if seen.rollback_point is None:
                return "no change to it is half made."
            self.progress(f"{host.name}: in mid-change, so it is finished first. Ctrl-C again leaves it so.")
            self._apply(plan_host(self.fleet, host, Placements(self.state_folder).read(), self.start_empty))
        except FleetmemError as error:
            return str(error)
        except KeyboardInterrupt:
            return "it may be in mid-change. The next `apply` verifies it, and puts it back if need be."
        return "changed, and verified."

    def _apply(self, plan: HostPlan) -> HostPlan:
        from fleetmem.controller.rollout.host import roll_out
        from fleetmem.controller.rollout.waiting import await_idle, require_go_ahead
        from fleetmem.controller.windows.run import copy_or_warn

        host, fleet, placements = plan.host, self.fleet, Placements(self.state_folder)
        link = fleet.link(host)

        def progress(line: str) -> None:
            self.progress(f"{host.name}: {line}")

        if plan.action is Action.INJECT:
            roll_out(fleet, plan, progress)
            return plan
        require_go_ahead(link, plan, progress)
        with leased(link, self.state_folder, progress):
            if plan.seen.report:
                await_idle(link, progress)
            # The hosts before this one took time, and another apply may have come and gone.
            plan = plan_host(fleet, host, placements.read(), self.start_empty)
            require_go_ahead(link, plan, progress)
            started = time.time()
            try:
                roll_out(fleet, plan, progress)
            except FleetmemError as error:
                self._log(plan, started, getattr(error, "outcome", "failed"))
                raise
        placements.record(_placement(plan))
        self._log(plan, started, "changed" if plan.is_change else "started")
        copy_or_warn(fleet, host, self.progress)  # an upgrade, or taking a bank over, leaves a snapshot
        return plan

    def _log(self, plan: HostPlan, started: float, outcome: str) -> None:
        if self.fleet.history is None:
            return
        try:
            self.fleet.history.record_rollout(plan.host.name, started, outcome, list(map(str, plan.changes)))
        except FleetmemError as error:
            self.progress(f"warning: `history` will not show this rollout: {error}")


def _placement(plan: HostPlan) -> Placement:
    return Placement(ssh=plan.host.ssh, root=plan.host.root, spec=plan.spec)


def _left_the_inventory(fleet: Fleet, remembered: Mapping[str, Placement]) -> list[str]:
    places = {(host.ssh, host.root) for host in fleet.inventory.hosts.values() if has_node(host)}
    return [
        f"{name} was in {was.root} on {was.ssh or 'this machine'} before. If a node still runs there, stop it."
        if name in fleet.inventory.hosts and has_node(fleet.inventory.hosts[name])
        else f"the host {name} ({was.ssh or 'this machine'}) is no longer in the inventory. Its memories stay in "
        f"{was.spec.data_dir}. If its node still runs, put it back and run: fleetmem down --limit {name}"
        for name, was in remembered.items()
        if (was.ssh, was.root) not in places and not was.downed
    ]
