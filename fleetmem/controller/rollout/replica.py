"""Asks about a host's replica from the host itself, which may be the only machine that reaches it."""

from collections.abc import Mapping

from fleetmem.controller.transport.link import NodeLink
from fleetmem.errors import FleetmemError
from fleetmem.host.node import recovery
from fleetmem.protocol.replica import Fetch, ReplicaJob, ReplicaJobResult
from fleetmem.protocol.spec import HostSpec

_TRIAL_TIMEOUT = 300.0
_FETCH_TIMEOUT = 24 * 3600.0


def ask_replica(
    link: NodeLink, python: str, spec: HostSpec, secrets: Mapping[str, str], fetch: Fetch | None = None
) -> ReplicaJobResult:
    """Without `fetch`, it only tries whether the replica can be read and written."""
    assert spec.replica
    own = {
        reference: secrets[reference] for reference in spec.replica.secret_references if reference in secrets
    }
    job = ReplicaJob(spec=spec, secrets=own, fetch=fetch).model_dump(mode="json")
    timeout = _FETCH_TIMEOUT if fetch else _TRIAL_TIMEOUT
    result = ReplicaJobResult.model_validate(link.remote(recovery.run_job, timeout)(python, job, timeout))
    if result.error:
        raise FleetmemError(f"{result.error}. Nothing was changed.")
    return result
