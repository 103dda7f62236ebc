"""Names what is in a node's way on a host, and the commands that stop it. fleetmem stops none of it."""

from typing import TYPE_CHECKING

from fleetmem.controller.transport.link import NodeLink
from fleetmem.protocol.observation import Observation, Process
from fleetmem.protocol.spec import HostSpec

# Imported late, here and below, so that an apply with nothing to do stays quick.
if TYPE_CHECKING:
    from fleetmem.host.audit.owner import Holder

_PREPARE_FIRST = (
    "\n    Writes are refused from then until `apply` ends, so first let `fleetmem apply --prepare` install."
)


def in_the_way(link: NodeLink, spec: HostSpec, seen: Observation, *, of_bank: bool) -> list[str]:
    """What holds the port, unless that is this host's own node or socket; with `of_bank`, the bank too."""
    report, service = seen.report, seen.service
    listens = report or seen.unreachable or (service and service.socket_state == "active")
    port = None if listens and (seen.applied.port == spec.port if seen.applied else service) else spec.port
    if port is None and not of_bank:
        return []
    from fleetmem.host.audit.owner import find_holders

    own = [report.node_pid, report.runner_pid] if report else []
    found = link.remote(find_holders)(port, spec.data_dir, own)
    first = _PREPARE_FIRST if seen.applied is None else ""
    return [
        _sentence(holder, spec) + (first if "bank" in holder["holds"] else "")
        for holder in found
        if of_bank or "port" in holder["holds"]
    ]


def leftover_jobs(link: NodeLink, spec: HostSpec) -> list[str]:
    """Cron lines and timers that would start a stock sidecar again, or digest its bank."""
    from fleetmem.host.audit.jobs import jobs_for

    return [
        f"{job['name']} {'starts a stock sidecar' if job['starts'] else 'digests a bank'}. "
        f"If it is this one's, end it: {job['stop']}"
        for job in link.remote(jobs_for)(spec.port, unit=None)
    ]


def _sentence(holder: "Holder", spec: HostSpec) -> str:
    names = {"port": f"port {spec.port}", "bank": f"the bank in {spec.data_dir}"}
    held = " and ".join(names[what] for what in holder["holds"])
    process = Process(pid=holder["pid"], command=holder["command"])
    kept = f", kept running by {holder['name']}" if holder.get("kind") in ("systemd", "cron") else ""
    other_port = ", or choose another port" if holder["holds"] == ["port"] else ""
    commands = "".join(f"\n    {command}" for command in holder["stop"])
    verb = "is" if len(holder["holds"]) == 1 else "are"
    return f"{held} {verb} held by {process}{kept}. Stop it{other_port}{':' if commands else '.'}{commands}"
