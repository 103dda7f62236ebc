"""Is the sidecar up, on its port, and is it the one that the inventory describes?"""

from fleetmem.checks.subject import Subject, listed
from fleetmem.checks.verdict import Check
from fleetmem.protocol.report import NodeState

_CLIENT = "the running Hy-Memory client"


def check_sidecar(subject: Subject) -> Check:
    report, verdicts = subject.report, subject.verdicts("sidecar", "serving")
    logs = f"fleetmem logs {subject.wanted.name}"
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


def check_version(subject: Subject) -> Check:
    runner = subject.report.runner
    return _setting(subject, "version", subject.wanted.sidecar.version, runner.version if runner else None)


def check_mode(subject: Subject) -> Check:
    runner = subject.report.runner
    return _setting(subject, "mode", subject.wanted.sidecar.mode, runner.mode if runner else None)


def _setting(subject: Subject, check: str, wanted: str, actual: str | None) -> Check:
    verdicts = subject.verdicts(check, wanted)
    if obstacle := subject.obstacle(check):
        return verdicts.failed("cannot start", obstacle.message, subject.apply)
    if actual is None:
        return verdicts.unknown(subject.no_runner)
    return (
        verdicts.passed(actual, _CLIENT)
        if actual == wanted
        else verdicts.failed(actual, _CLIENT, subject.apply)
    )


def check_listener(subject: Subject) -> Check:
    port, holder = subject.report.spec.port, subject.seen.port_holder
    verdicts = subject.verdicts("listener", f"the node, on port {subject.wanted.port}")
    if holder is None:
        return verdicts.failed(
            "nobody", f"nothing listens on port {port}", f"fleetmem down, then {subject.apply}"
        )
    if holder.pid != subject.report.node_pid:
        return verdicts.failed(
            str(holder), f"it listens on port {port}", f"Stop that process, then {subject.apply}"
        )
    actual, evidence = f"the node, on port {port}", f"pid {holder.pid} holds the listening socket"
    return (
        verdicts.passed(actual, evidence)
        if port == subject.wanted.port
        else verdicts.failed(actual, evidence, subject.apply)
    )
