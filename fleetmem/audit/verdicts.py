"""Every check of a survey, for `audit`, and for `verify` on a host with `managed: false`."""

from collections.abc import Iterable

from fleetmem.audit import process_checks, store_checks, write_checks
from fleetmem.audit.sidecar import TAKE_OVER, AuditedSidecar
from fleetmem.audit.survey import Survey, take_survey
from fleetmem.checks.verdict import Check, Verdicts
from fleetmem.controller.transport.base import Transport
from fleetmem.inventory.model import Agent, Host
from fleetmem.protocol.spec import SidecarSpec

_CHECKS = (
    process_checks.check_sidecar,
    process_checks.check_version,
    process_checks.check_secrets,
    process_checks.check_mode,
    process_checks.check_llm,
    process_checks.check_embedder,
    store_checks.check_dims,
    store_checks.check_collection,
    store_checks.check_index,
    store_checks.check_graph,
    store_checks.check_namespace,
    store_checks.check_isolation,
    write_checks.check_token_cap,
    write_checks.check_digest,
    write_checks.check_journal,
    process_checks.check_listener,
    process_checks.check_service,
)


def check_case(case: AuditedSidecar) -> list[Check]:
    # One that has not got as far as listening has no stores open, and nothing can be said of them.
    if case.sidecar.address is None:
        return [process_checks.check_sidecar(case)]
    return [*(check(case) for check in _CHECKS), *write_checks.check_profiles(case)]


def check_survey(
    survey: Survey,
    host: str,
    port: int | None,
    wanted: SidecarSpec | None = None,
    agents: frozenset[tuple[str, str]] | None = None,
) -> list[Check]:
    """Where no port was asked for and several are found, each is named HOST:PORT."""
    several = port is None and len(survey.sidecars) + len(survey.unseen) > 1

    def name(own_port: int) -> str:
        return f"{host}:{own_port}" if several else host

    checks = []
    for sidecar in survey.sidecars:
        profiles = survey.profiles_of(sidecar)
        case = AuditedSidecar(name(sidecar.port), survey.now, sidecar, profiles, wanted, agents)
        checks += check_case(case)
    for unseen in survey.unseen:
        it = Verdicts(name(unseen.port), "sidecar", f"answering on port {unseen.port}")
        checks.append(it.unknown(f"{unseen}: {unseen.obstacle}", "Look as its own user, from where it runs."))
    unreadable = [
        Verdicts(host, "profile", "readable", profile.name).unknown(profile.error)
        for profile in survey.profiles
        if profile.error
    ]
    return (checks or _absence(survey, host, port)) + unreadable


def _absence(survey: Survey, host: str, port: int | None) -> list[Check]:
    it = Verdicts(host, "sidecar", f"answering on port {port}" if port else "a running sidecar")
    if holder := survey.port_holder:
        if holder.pid is None:
            return [it.unknown(f"{holder} has port {port}", "Look as that user.")]
        fix = "If that is fleetmem's own node, use `fleetmem verify` on a managed host."
        return [it.failed(f"port {port} is held by {holder}, which is no stock sidecar", "/proc", fix)]
    absent = it.failed("no stock sidecar runs", "/proc", "Start it, or name the host that runs it.")
    if survey.graph_holder is None:
        return [absent]
    refused = Verdicts(host, "journal", "every write is stored or kept for later").failed(
        f"writes are lost while {survey.graph_holder} has the graph, as for a digest",
        "the lock on kuzu_db",
        f"Start the sidecar when that ends. To keep writes and recall during digests, {TAKE_OVER}.",
    )
    return [absent, refused]


def check_unmanaged(transport: Transport, host: Host, agents: Iterable[Agent]) -> list[Check]:
    """Takes one round trip. A host that does not answer raises HostUnreachableError."""
    if host.spec is None:
        return []
    survey = take_survey(transport, host.port, host.spec.data_dir)
    ids = frozenset((agent.user_id, agent.agent_id) for agent in agents if agent.host == host.name)
    return check_survey(survey, host.name, host.port, host.spec.sidecar, ids)
