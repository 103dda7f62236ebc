"""Describe, as an inventory, the sidecars and profiles that already run on a host. It changes nothing."""

from fleetmem.audit.adoption import Adoption, adopt
from fleetmem.audit.survey import take_survey, transport_to
from fleetmem.errors import CouldNotTellError, FleetmemError


def run(ssh_target: str | None, port: int | None) -> Adoption:
    survey = take_survey(transport_to(ssh_target), port)
    adoption = adopt(survey, ssh_target, whole_host=port is None)
    if not adoption.hosts:
        where = (ssh_target or survey.machine) + (f", port {port}" if port else "")
        reasons = " ".join(adoption.notes) or "No stock sidecar runs there: start it, so that it can be seen."
        raise (CouldNotTellError if survey.unseen else FleetmemError)(f"{where}: nothing to adopt. {reasons}")
    return adoption
