"""Does the node hold the keys that the inventory names?"""

from dataclasses import replace

from fleetmem.checks.alert_names import AlertName
from fleetmem.checks.definition import CheckDefinition, Need, Subject, listed
from fleetmem.checks.verdict import Check, Status, Verdicts
from fleetmem.errors import CouldNotTellError, FleetmemError
from fleetmem.secrets.reference import is_reference


@CheckDefinition(
    "secrets",
    lambda subject: ", ".join(subject.wanted.sidecar.secret_references) or "none needed",
    alerts=[AlertName.SECRETS_MISSING],
    needs=[Need.SECRETS],
)
def check_secrets(subject: Subject, verdicts: Verdicts) -> Check:
    """It compares the node's keyring with the source, and fails when a secret is missing, is out of date, or
    has gone from its source. It is unknown while Vault is sealed.
    Fix: Run `apply`."""
    if missing := subject.report.missing_secrets:
        return verdicts.failed(f"missing: {', '.join(missing)}", "the node's keyring", subject.apply)
    unapplied = subject.unapplied("sidecar.llm.", "sidecar.embedder.")
    if changes := [c for c in unapplied if is_reference(str(c.before)) or is_reference(str(c.after))]:
        return verdicts.failed("other references", listed(changes), subject.apply)
    return verdicts.passed(verdicts.expected, "the node's keyring")


def against_source(check: Check, trouble: FleetmemError | None, *, stale: bool) -> Check:
    """A node that holds its secrets may still hold old ones, or ones that it could not be given again."""
    if check.check != check_secrets.name or check.status is not Status.PASS:
        return check
    if isinstance(trouble, CouldNotTellError):
        return replace(check, status=Status.UNKNOWN, actual="held, but not compared", evidence=str(trouble))
    verdicts = check_secrets.about(check.host, check.expected, check.agent)
    if trouble:
        fix = "Put the secret back: the node could not be given it again after a reboot."
        return verdicts.failed("held, but gone from its source", str(trouble), fix)
    if stale:
        fix = f"fleetmem apply --limit {check.host}"
        return verdicts.failed("an older value", "compared with its source", fix)
    return check
