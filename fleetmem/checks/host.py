"""The catalogue of the checks of a host on which fleetmem runs the sidecar."""

from collections.abc import Iterator

from fleetmem.checks import access, bank, journal, models, process, proofs, replica, secrets, store, upkeep
from fleetmem.checks.definition import DefinedCheck, Need, Subject
from fleetmem.checks.verdict import Check
from fleetmem.protocol.observation import Observation
from fleetmem.protocol.report import NodeReport
from fleetmem.protocol.spec import HostSpec

# In the order in which they are shown. definition.py says how to write one.
HOST_CHECKS: tuple[DefinedCheck[Subject, [], Check | list[Check]], ...] = (
    process.check_sidecar,
    process.check_listener,
    access.check_access,
    process.check_service,
    process.check_version,
    process.check_mode,
    secrets.check_secrets,
    models.check_llm,
    models.check_embedder,
    models.check_dims,
    models.check_token_cap,
    proofs.check_extraction,
    store.check_store,
    bank.check_collection,
    proofs.check_index,
    bank.check_graph,
    bank.check_namespaces,
    bank.check_isolation,
    journal.check_journal,
    bank.check_catalog,
    replica.check_replica,
    upkeep.check_digest,
    upkeep.check_disk,
    proofs.check_canary,
)


def checks_needing(*needs: Need) -> set[str]:
    return {check.name for check in HOST_CHECKS if any(need in check.definition.needs for need in needs)}


def unsteady_checks(report: NodeReport) -> set[str]:
    """Those that may fail at any moment, through no fault of an `apply`."""
    return {check.name for check in HOST_CHECKS if check.definition.unsteady(report)}


def check_host(wanted: HostSpec, seen: Observation) -> list[Check]:
    if seen.report is None:
        why = seen.unreachable or "no node runs there"
        known = {check.check: check for check in _without_node(wanted, seen, why)}
        return [
            known.get(check.name) or check.about(wanted.name, "as in the inventory").unknown(why)
            for check in HOST_CHECKS
            if not check.definition.optional
        ]
    results = (check(Subject(wanted, seen, seen.report)) for check in HOST_CHECKS)
    return [check for result in results for check in (result if isinstance(result, list) else [result])]


def _without_node(wanted: HostSpec, seen: Observation, why: str) -> Iterator[Check]:
    """The verdicts that need no report."""
    host, apply = wanted.name, f"fleetmem apply --limit {wanted.name}"
    sidecar = process.check_sidecar.about(host)
    if lost := seen.lost:
        yield sidecar.failed("its root folder is lost", lost.evidence, lost.fix)
        if lost.bank_is_lost:
            collection = bank.check_collection.about(host, wanted.sidecar.chroma_collection)
            yield collection.failed("lost", lost.evidence, lost.fix)
        return
    if seen.service:
        yield process.service_verdict(seen, process.check_service.about(host))
    if seen.unreachable:
        return
    state = "not applied" if seen.applied is None else "stopped by `down`" if seen.downed else "down"
    yield sidecar.failed(state, why, apply)
    listener = process.check_listener.about(host, f"the node, on port {wanted.port}")
    if seen.service and seen.service.socket_state == "active":
        evidence = "the socket unit holds the port, and connections wait for a node"
        yield listener.failed("systemd alone", evidence, f"fleetmem logs {host}")
    elif holder := seen.port_holder:
        fix = f"Stop that process, then {apply}"
        yield listener.failed(str(holder), "it listens on the agents' port", fix)
    else:
        yield listener.failed("nobody", "nothing listens on the agents' port", apply)
