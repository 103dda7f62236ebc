"""Examine the sidecars that already run on a host. It needs no inventory or key, and changes nothing."""

from fleetmem.audit.survey import take_survey, transport_to
from fleetmem.audit.verdicts import check_survey
from fleetmem.checks.verdict import Check, Verdicts
from fleetmem.controller.transport.base import HostUnreachableError


def run(ssh_target: str | None, port: int | None) -> list[Check]:
    """With no target it examines this machine, and with no port every sidecar."""
    try:
        survey = take_survey(transport_to(ssh_target), port)
    except HostUnreachableError as error:
        return [Verdicts(ssh_target or "", "sidecar", "a host that answers").unknown(str(error))]
    return check_survey(survey, ssh_target or survey.machine, port)
