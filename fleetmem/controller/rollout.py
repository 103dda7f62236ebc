"""Carries out one host's plan."""

import time
from collections.abc import Collection

from fleetmem.controller.fleet import Fleet
from fleetmem.controller.install import install
from fleetmem.controller.lifecycle import start_node, stop_node
from fleetmem.controller.link import NodeLink
from fleetmem.controller.orphans import left_behind
from fleetmem.controller.plan import Action, HostPlan
from fleetmem.controller.transport import Progress
from fleetmem.errors import FleetmemError
from fleetmem.protocol.preflight import Findings, Trial
from fleetmem.protocol.report import NodeState
from fleetmem.protocol.requests import Apply, Inject, Shutdown
from fleetmem.protocol.spec import Applied

_PREFLIGHT_PATIENCE = 180.0


def roll_out(fleet: Fleet, plan: HostPlan, start_empty: Collection[str], progress: Progress) -> None:
    """Returns when the host serves under the new spec."""
    if plan.action is Action.NOTHING:
        return
    link, spec = fleet.link(plan.host), plan.spec
    secrets = fleet.secrets.resolve(spec.sidecar.injected_references)
    if plan.action is Action.INJECT:
        link.call(Inject(secrets=secrets))
        return
    _require_go_ahead(link, plan)
    interpreters = install(link, spec, progress)
    # An unchanged host is started even while its gateway is down: its gate must take writes.
    findings = (
        _preflight(link, interpreters.node, Trial(spec=spec, secrets=secrets)) if plan.is_edit else None
    )
    applied = _next_applied(plan, interpreters.runner)
    progress(plan.action.sentence)
    if plan.action is Action.RESTART_NODE:
        stop_node(link, Shutdown(drain_seconds=0, restarting=True))
    if plan.action in (Action.START, Action.RESTART_NODE):
        start_node(link, applied, interpreters.node)
    report = link.call(
        Apply(
            applied=applied,
            secrets=secrets,
            llm_seen=findings.llm if findings else None,
            embedder_seen=findings.embedder if findings else None,
            start_empty=bool(spec.agents) and all(agent.name in start_empty for agent in spec.agents),
        )
    )
    if report.state is not NodeState.SERVING:
        cause = report.obstacle.message if report.obstacle else report.state
        raise FleetmemError(
            f"no runner serves: {cause}. The gate still journals writes. See `fleetmem verify`."
        )


def _require_go_ahead(link: NodeLink, plan: HostPlan) -> None:
    report, port = plan.seen.report, plan.spec.port
    if plan.refusals:
        raise FleetmemError("\n  ".join(["refused, and nothing was changed:", *plan.refusals]))
    if report and report.window:
        raise FleetmemError(f"a {report.window.kind} window is open. Try again when it has ended.")
    if report is None or report.spec.port != port:
        holder = link.errand("processes.port_holder", port=port)
        if holder:
            raise FleetmemError(
                f"port {port} is held by pid {holder['pid']} ({holder['command']}). Stop it, or choose another port."
            )


def _preflight(link: NodeLink, python: str, trial: Trial) -> Findings:
    arguments = {"python": python, "trial": trial.model_dump(mode="json"), "patience": _PREFLIGHT_PATIENCE}
    findings = Findings.model_validate(link.errand("preflight.try_out", _PREFLIGHT_PATIENCE, **arguments))
    if findings.problems:
        raise FleetmemError(f"{'; '.join(findings.problems)}. Nothing was changed.")
    return findings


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
