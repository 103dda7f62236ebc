"""Carries out one host's plan: prepare beside what runs, switch, verify, and go back if it is worse."""

import time
from dataclasses import dataclass

from fleetmem.checks.bank import check_collection
from fleetmem.checks.host import check_host
from fleetmem.checks.verdict import Check, Status
from fleetmem.controller.fleet import Fleet
from fleetmem.controller.install.environments import Interpreters, install, prune
from fleetmem.controller.install.lifecycle import replace_node, require_supervisor, start_node
from fleetmem.controller.rollout.obstacles import in_the_way
from fleetmem.controller.rollout.orphans import left_behind
from fleetmem.controller.rollout.plan import Action, HostPlan
from fleetmem.controller.rollout.regressions import described, faults, regressions, rollback_point_from
from fleetmem.controller.rollout.replica import ask_replica
from fleetmem.controller.rollout.waiting import await_idle, saying_what_is_awaited
from fleetmem.controller.state.lost_roots import or_start_empty
from fleetmem.controller.transport.base import HostUnreachableError, Progress
from fleetmem.controller.transport.link import NodeLink
from fleetmem.errors import CouldNotTellError, FleetmemError
from fleetmem.host.node import records
from fleetmem.host.node.launch import preflight
from fleetmem.host.node.recovery import allow_takeover
from fleetmem.protocol.observation import Observation, RollbackPoint
from fleetmem.protocol.report import NodeState
from fleetmem.protocol.requests import Apply, Inject, PreflightRequest, PreflightResult
from fleetmem.protocol.spec import Applied
from fleetmem.protocol.windows import BANK_IN_DOUBT

_RECHECK_PAUSES = (1.0, 3.0)  # pauses before a check that has just turned bad is believed


class BadChangeError(FleetmemError):
    """The change itself is at fault, so no further host should get it."""

    outcome = "failed"


class RolledBackError(BadChangeError):
    outcome = "rolled back"


class CutOffError(CouldNotTellError):
    """The host was lost in mid-change. Nobody knows whether the change is good."""

    outcome = "interrupted"


def roll_out(fleet: Fleet, plan: HostPlan, progress: Progress) -> None:
    """Returns when the host serves under the new spec."""
    if plan.action is Action.NOTHING:
        return
    link = fleet.link(plan.host)
    secrets = fleet.secrets.resolve(plan.spec.injected_references)
    if plan.action is Action.INJECT:
        link.call(Inject(secrets=secrets))
    else:
        _Rollout(link, plan, secrets, progress).run()


def prepare(fleet: Fleet, plan: HostPlan, progress: Progress) -> None:
    """The slow steps of a rollout, none of which touches what runs."""
    if plan.action not in (Action.NOTHING, Action.INJECT):
        link = fleet.link(plan.host)
        require_supervisor(link, progress)
        secrets = fleet.secrets.resolve(plan.spec.injected_references)
        _Rollout(link, plan, secrets, progress).prepare()


@dataclass(frozen=True)
class _Rollout:
    link: NodeLink
    plan: HostPlan
    secrets: dict[str, str]
    progress: Progress

    def run(self) -> None:
        plan, root = self.plan, self.link.host.root
        # Only a change can be taken back. A node that is merely started stays up, whatever its bank shows.
        rollback_point = rollback_point_from(plan.seen) if plan.is_change else None
        try:
            interpreters, findings = self.prepare()
        except FleetmemError as error:
            if rollback_point is None or isinstance(error, CouldNotTellError):
                raise
            raise BadChangeError(str(error)) from error
        if plan.seen.report:
            await_idle(self.link, self.progress)  # a window may have opened during the install
        try:
            if rollback_point:
                self.link.remote(records.begin)(root, rollback_point.model_dump(mode="json"))
            seen, checks = self._change(interpreters, findings, rollback_point)
            self.link.remote(records.end)(root)
        except HostUnreachableError as error:
            raise CutOffError(f"{error} The next `fleetmem apply` finishes this one.") from error
        self._require_serving(seen)
        for check in faults(checks):
            self.progress(f"warning: {described(check)}. {check.fix}".rstrip())
        if rollback_point:
            kept = [interpreters.node, interpreters.runner, rollback_point.applied.runner_python]
            prune(self.link, [*kept, rollback_point.launch.python] if rollback_point.launch else kept)

    def prepare(self) -> tuple[Interpreters, PreflightResult | None]:
        interpreters = install(self.link, self.plan.spec, self.progress)
        self._try_replica(interpreters.node)
        return interpreters, self._preflight(interpreters.node)

    def _try_replica(self, python: str) -> None:
        """Only when its keys change, so that a replica that is away holds up no other edit."""
        plan, spec = self.plan, self.plan.spec
        if not (spec.replica and any(change.key.startswith("replica.") for change in plan.changes)):
            return
        self.progress("trying the replica from the host")
        in_use = ask_replica(self.link, python, spec, self.secrets).in_use
        if not in_use or plan.seen.installation or plan.starts_empty or not spec.agents:
            return
        written, recover = (
            "it has no node, though its replica has been written to",
            f"`fleetmem recover {spec.name}`",
        )
        if any(collection.rows for collection in self.link.bank(spec.data_dir).collections):
            agents = ",".join(agent.name for agent in spec.agents)
            raise FleetmemError(
                f"{written}. To get its queued writes too, move {spec.data_dir} away and run {recover}. To go on "
                f"with that bank alone: `fleetmem apply --limit {spec.name} --start-empty {agents}`"
            )
        raise FleetmemError(f"{written}. Bring it back: {recover}. {or_start_empty(spec)}")

    def _preflight(self, python: str) -> PreflightResult | None:
        report = self.plan.seen.report
        never_tried = report is not None and report.meter.embedder is None  # its first apply was interrupted
        if not (self.plan.is_edit or never_tried):
            return None
        self.progress("trying the models from the host")
        trial = PreflightRequest(spec=self.plan.spec, secrets=self.secrets).model_dump(mode="json")
        sidecar = self.plan.spec.sidecar
        timeout = 60 + 4 * sidecar.timeout("llm") + 2 * sidecar.timeout("embedder")  # all its calls in turn
        found = PreflightResult.model_validate(self.link.remote(preflight, timeout)(python, trial, timeout))
        # An unchanged host is started even while its gateway is down: its gate must take writes.
        if found.problems and self.plan.is_edit:
            half_made = self.plan.seen.rollback_point is not None
            state = "An earlier change is still half made" if half_made else "Nothing was changed"
            raise FleetmemError(f"{'; '.join(found.problems)}. {state}.")
        return found

    def _change(
        self,
        interpreters: Interpreters,
        findings: PreflightResult | None,
        rollback_point: RollbackPoint | None,
    ) -> tuple[Observation, list[Check]]:
        awaited = "the node to start a runner and try its models"
        try:
            with saying_what_is_awaited(self.link, self.progress, awaited):
                self._switch(interpreters, findings)
        except FleetmemError as error:
            if rollback_point is None:
                raise
            # The node's silence may be the change's doing. Only a host that is gone cannot be put back.
            raise self._roll_back(rollback_point, str(error)) from error
        for pause in (0.0, *_RECHECK_PAUSES):
            time.sleep(pause)
            seen = self._observe()
            checks = check_host(self.plan.spec, seen)
            worse = regressions(rollback_point.sound if rollback_point else (), checks)
            if not (rollback_point and worse):
                return seen, checks
        assert rollback_point
        failing = [check for check in worse if check.status is Status.FAIL]
        raise self._roll_back(rollback_point, "; ".join(map(described, failing or worse[:1])))

    def _switch(self, interpreters: Interpreters, findings: PreflightResult | None) -> None:
        plan, spec, before = self.plan, self.plan.spec, self.plan.seen.installation
        applied = _next_applied(plan, interpreters.runner)
        self.progress(plan.action.sentence)
        if spec.replica and before is None:
            self.link.remote(allow_takeover)(self.link.host.root)
        if plan.action is Action.RESTART_NODE and before:
            # On the old spec, so that the step to the new one is the node's own, with its snapshot.
            start_node(self.link, _on_port(before, spec.port), interpreters.node, self.progress)
        elif plan.action in (Action.START, Action.RESTART_NODE):
            start_node(self.link, applied, interpreters.node, self.progress)
        self.link.call(
            Apply(
                applied=applied,
                secrets=self.secrets,
                llm_seen=findings.llm if findings else None,
                embedder_seen=findings.embedder if findings else None,
                start_empty=plan.starts_empty,
            )
        )

    def _roll_back(self, rollback_point: RollbackPoint, cause: str) -> BadChangeError:
        link, seen, cause = self.link, self._observe(), cause.rstrip(".")
        self.progress("putting the host back as it was")
        try:
            before = rollback_point.launch
            launch = before if before and before.release else seen.launch
            if launch and (seen.report is None or seen.launch != launch):
                spec_now = seen.installation if seen.report and seen.installation else rollback_point.applied
                replace_node(link, launch, _on_port(spec_now, launch.port), self.progress)
            seen_before = {"llm_seen": rollback_point.llm_seen, "embedder_seen": rollback_point.embedder_seen}
            await_idle(link, self.progress)
            with saying_what_is_awaited(link, self.progress):
                link.call(Apply(applied=rollback_point.applied, secrets={}, **seen_before))
        except FleetmemError as error:
            return BadChangeError(f"{cause}.\n  Putting the host back failed too: {error}")
        link.remote(records.end)(link.host.root)
        still = regressions(rollback_point.sound, check_host(rollback_point.applied.spec, self._observe()))
        but = described(still[0]) if still else BANK_IN_DOUBT if BANK_IN_DOUBT in cause else None
        state = f"has its old settings again, but {but}" if but else "is back as it was"
        return RolledBackError(f"rolled back: {cause}.\n  The host {state}.")

    def _observe(self) -> Observation:
        seen = self.link.observe()
        if seen.unreachable and seen.installation is None:
            raise HostUnreachableError(seen.unreachable)
        return seen

    def _require_serving(self, seen: Observation) -> None:
        report = seen.report
        if report is None:
            raise FleetmemError(f"{seen.unreachable or 'its node has ended'}. See `fleetmem logs`.")
        if report.state not in (NodeState.SERVING, NodeState.WINDOW):
            cause = report.obstacle.message if report.obstacle else report.state
            summary = f"no runner serves: {cause}. The gate still journals writes. See `fleetmem verify`."
            advice = in_the_way(self.link, self.plan.spec, seen, of_bank=True)
            if report.obstacle and report.obstacle.check == check_collection.name:
                restore = f"Mount its disk, or bring it back: `fleetmem recover {self.plan.spec.name}`."
                advice.append(f"{restore} {or_start_empty(self.plan.spec)}")
            raise FleetmemError("\n  ".join([summary, *advice]))


def _on_port(applied: Applied, port: int) -> Applied:
    return applied.model_copy(update={"spec": applied.spec.model_copy(update={"port": port})})


def _next_applied(plan: HostPlan, runner_python: str) -> Applied:
    before, now = plan.seen.installation, time.time()
    if before is None:
        return Applied(spec=plan.spec, runner_python=runner_python, applied_at=now, installed_at=now)
    return Applied(
        spec=plan.spec,
        runner_python=runner_python,
        applied_at=now if plan.changes else before.applied_at,
        installed_at=before.installed_at,
        left_behind=tuple(sorted({*before.left_behind, *left_behind(before.spec, plan.spec)})),
    )
