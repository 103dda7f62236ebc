"""Can the agents that need a token, or another address, get through the gate?"""

from fleetmem.checks.definition import CheckDefinition, Subject, listed
from fleetmem.checks.verdict import Check, Verdicts
from fleetmem.wording import counted

_RECENT = 3600.0


@CheckDefinition(
    "access",
    "each token and address as in the inventory",
    optional=True,
    unsteady=lambda report: report.spec.listen,  # a tailnet or a bridge comes and goes
)
def check_access(subject: Subject, verdicts: Verdicts) -> Check | list[Check]:
    """On a host with a `token` or `listen`, it fails when the node cannot use a [token](access.md) or listen on
    an address. It warns for an hour after a request was refused for its token.
    Fix: Mend the token or the address, and run `apply`."""
    spec, facts = subject.report.spec, subject.report.access
    if changes := subject.unapplied("listen"):
        return verdicts.failed("not applied", listed(changes), subject.apply)
    if not (spec.listen or spec.token_references):
        return []
    if facts is None:
        return verdicts.unknown("the node does not say")
    if facts.problems:
        fix = f"Mend that, then: {subject.apply}"
        return verdicts.failed("an agent may be shut out", "; ".join(facts.problems), fix)
    if facts.denials and subject.report.at - facts.denials.last_at < _RECENT:
        actual = f"{counted(facts.denials.count, 'request')} refused since the node started"
        fix = f"Give the client its agent's token. `fleetmem logs {subject.host}` has the address that it called from."
        return verdicts.warned(actual, f"the last was {subject.age(facts.denials.last_at)}", fix)
    addresses = ", ".join(("127.0.0.1", *spec.listen))
    return verdicts.passed(
        f"{counted(len(spec.token_references), 'token')}, on {addresses}", "the node's gate"
    )
