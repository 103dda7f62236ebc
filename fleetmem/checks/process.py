"""Is the sidecar up, on its port, as the inventory describes it, and will it be started again?"""

from fleetmem.checks.alert_names import AlertName
from fleetmem.checks.definition import CheckDefinition, Drift, Subject, listed
from fleetmem.checks.verdict import Check, Verdicts
from fleetmem.protocol.observation import Observation
from fleetmem.protocol.report import NodeState

_CLIENT = "the running Hy-Memory client"
_LOOP = 3  # crashes within ten minutes


@CheckDefinition("sidecar", "serving", alerts=[AlertName.SIDECAR_DOWN], drift=Drift.NEVER)
def check_sidecar(subject: Subject, verdicts: Verdicts) -> Check:
    """It fails when no node runs, when no runner can start or answer, or when the host's root folder is lost.
    The evidence says why.
    Fix: Run `apply`, or read `logs HOST`. For a lost root, run [`recover`](replica.md), or `apply --start-empty`
    with all of the host's agents."""
    report, logs = subject.report, f"fleetmem logs {subject.host}"
    if report.state not in (NodeState.SERVING, NodeState.WINDOW):
        if report.obstacle is None:
            return verdicts.unknown("the runner is starting", "Look again in a few seconds.")
        waits = report.state is NodeState.WAITING_FOR_SECRETS or report.obstacle.check == "version"
        return verdicts.failed(report.state, report.obstacle.message, subject.apply if waits else logs)
    if report.runner_error:
        return verdicts.failed("not answering", report.runner_error, logs)
    if changes := subject.unapplied("sidecar.env", "sidecar.recall", "python", "shared_user", "name"):
        return verdicts.failed("serving, with other settings", listed(changes), subject.apply)
    return verdicts.passed(report.state, f"node pid {report.node_pid}, runner pid {report.runner_pid}")


@CheckDefinition("version", lambda subject: subject.wanted.sidecar.version)
def check_version(subject: Subject, verdicts: Verdicts) -> Check:
    """It fails when the running Hy-Memory client is of another version than the inventory names.
    Fix: Run `apply`."""
    runner = subject.report.runner
    return _setting(subject, verdicts, runner.version if runner else None)


@CheckDefinition("mode", lambda subject: subject.wanted.sidecar.mode)
def check_mode(subject: Subject, verdicts: Verdicts) -> Check:
    """It fails when the running Hy-Memory client is in another mode than the inventory names. Fix: Run `apply`."""
    runner = subject.report.runner
    return _setting(subject, verdicts, runner.mode if runner else None)


def _setting(subject: Subject, verdicts: Verdicts, actual: str | None) -> Check:
    if obstacle := subject.obstacle(verdicts.check):
        return verdicts.failed("cannot start", obstacle.message, subject.apply)
    if actual is None:
        return verdicts.unknown(subject.no_runner)
    if actual != verdicts.expected:
        return verdicts.failed(actual, _CLIENT, subject.apply)
    return verdicts.passed(actual, _CLIENT)


@CheckDefinition("listener", lambda subject: f"the node, on port {subject.wanted.port}")
def check_listener(subject: Subject, verdicts: Verdicts) -> Check:
    """It fails when another process, or none, holds the agents' port. Fix: Stop that process, then run `apply`."""
    port, holder = subject.report.spec.port, subject.seen.port_holder
    if holder is None:
        fix = f"fleetmem down, then {subject.apply}"
        return verdicts.failed("nobody", f"nothing listens on port {port}", fix)
    if holder.pid != subject.report.node_pid:
        fix = f"Stop that process, then {subject.apply}"
        return verdicts.failed(str(holder), f"it listens on port {port}", fix)
    actual, evidence = f"the node, on port {port}", f"pid {holder.pid} holds the listening socket"
    if port != subject.wanted.port:
        return verdicts.failed(actual, evidence, subject.apply)
    return verdicts.passed(actual, evidence)


@CheckDefinition("service", "as `apply` left it")
def check_service(subject: Subject, verdicts: Verdicts) -> Check:
    """It asks systemd whether the node will return after a crash, a logout and a reboot. It fails when the user
    has no linger, a unit was edited, or the node keeps restarting.
    Fix: Run the command that it prints."""
    return service_verdict(subject.seen, verdicts)


def service_verdict(seen: Observation, verdicts: Verdicts) -> Check:
    """It needs no node."""
    service, apply = seen.service, f"fleetmem apply --limit {verdicts.host}"
    if service is None:
        sound = verdicts.passed("a plain process, which only `fleetmem run` restarts", "it has no units")
    elif not service.lingers:
        evidence = "without linger, the node ends with the last login, and does not start at boot"
        return verdicts.failed("no linger", evidence, f"sudo loginctl enable-linger {service.user}")
    elif service.drift:
        return verdicts.failed("changed by hand", "; ".join(service.drift), apply)
    elif len(service.crashes) >= _LOOP:
        evidence = f"systemd's last result: {service.crashes[-1]}"
        actual = f"a restart loop: {len(service.crashes)} crashes in ten minutes"
        return verdicts.failed(actual, evidence, f"fleetmem logs {verdicts.host}")
    elif service.error:
        return verdicts.unknown(service.error)
    elif not service.is_active:
        evidence = f"{service.unit} is {service.state}, and its socket is {service.socket_state}"
        return verdicts.failed("not running under systemd", evidence, apply)
    else:
        kind = f"a unit of {service.user}, with linger" if service.user else "a system unit"
        sound = verdicts.passed("enabled and active", f"{service.unit}, {kind}")
    if seen.rollback_point:
        return verdicts.warned("an apply is under way, or was interrupted", "the host's rollout.json", apply)
    return sound
