"""`verify` for a host with `managed: false`: an audit, held against the inventory."""

from collections.abc import Iterable

from fleetmem.audit.survey import take_survey
from fleetmem.audit.verdicts import check_survey
from fleetmem.checks.verdict import Check
from fleetmem.controller.transport.base import Transport
from fleetmem.inventory.model import Agent, Host


def check_unmanaged(transport: Transport, host: Host, agents: Iterable[Agent]) -> list[Check]:
    """Takes one round trip. A host that does not answer raises HostUnreachableError."""
    if host.spec is None:
        return []
    survey = take_survey(transport, host.port, host.spec.data_dir)
    ids = frozenset((agent.user_id, agent.agent_id) for agent in agents if agent.host == host.name)
    return check_survey(survey, host.name, host.port, host.spec.sidecar, ids)
