"""Every check of a host on which fleetmem runs the sidecar."""

from collections.abc import Callable

from fleetmem.checks import bank, models, process, proofs, secrets, service, upkeep
from fleetmem.checks.subject import Subject, Verdicts
from fleetmem.checks.verdict import Check
from fleetmem.protocol.observation import Observation
from fleetmem.protocol.spec import HostSpec

_CHECKS: dict[str, Callable[[Subject], Check | list[Check]]] = {
    "sidecar": process.check_sidecar,
    "listener": process.check_listener,
    "service": lambda subject: service.check_service(subject.wanted.name, subject.seen),
    "version": process.check_version,
    "mode": process.check_mode,
    "secrets": secrets.check_secrets,
    "llm": models.check_llm,
    "embedder": lambda subject: proofs.with_embedder_proof(subject, models.check_embedder(subject)),
    "dims": models.check_dims,
    "token_cap": models.check_token_cap,
    "extraction": proofs.check_extraction,
    "collection": bank.check_collection,
    "index": proofs.check_index,
    "graph": bank.check_graph,
    "namespace": bank.check_namespaces,
    "isolation": bank.check_isolation,
    "journal": upkeep.check_journal,
    "digest": upkeep.check_digest,
    "disk": upkeep.check_disk,
}


def check_host(wanted: HostSpec, seen: Observation) -> list[Check]:
    if seen.report is None:
        return _without_node(wanted, seen)
    results = (
        check(Subject(wanted, seen, seen.report)) for check in (*_CHECKS.values(), proofs.check_last_canary)
    )
    return [check for result in results for check in (result if isinstance(result, list) else [result])]


def _without_node(wanted: HostSpec, seen: Observation) -> list[Check]:
    why = seen.unreachable or "no node runs there"
    checks = {name: Verdicts(wanted.name, name, "as in the inventory").unknown(why) for name in _CHECKS}
    if seen.service and not seen.lost:
        checks["service"] = service.check_service(wanted.name, seen)
    if seen.lost:
        checks["sidecar"] = Verdicts(wanted.name, "sidecar", "serving").failed(
            "its root folder is lost", seen.lost.evidence, seen.lost.fix
        )
        if seen.lost.bank_is_lost:
            checks["collection"] = Verdicts(
                wanted.name, "collection", wanted.sidecar.chroma_collection
            ).failed("lost", seen.lost.evidence, seen.lost.fix)
    elif not seen.unreachable:
        apply = f"fleetmem apply --limit {wanted.name}"
        state = "not applied" if seen.applied is None else "stopped by `down`" if seen.downed else "down"
        checks["sidecar"] = Verdicts(wanted.name, "sidecar", "serving").failed(state, why, apply)
        holder, listener = (
            seen.port_holder,
            Verdicts(wanted.name, "listener", f"the node, on port {wanted.port}"),
        )
        if seen.service and seen.service.socket_state == "active":
            evidence = "the socket unit holds the port, and connections wait for a node"
            checks["listener"] = listener.failed("systemd alone", evidence, f"fleetmem logs {wanted.name}")
            return list(checks.values())
        checks["listener"] = (
            listener.failed(str(holder), "it listens on the agents' port", f"Stop that process, then {apply}")
            if holder
            else listener.failed("nobody", "nothing listens on the agents' port", apply)
        )
    return list(checks.values())
