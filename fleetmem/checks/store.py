"""Does the vector store hold what the bank does?"""

from fleetmem.checks.alert_names import AlertName, Severity
from fleetmem.checks.definition import CheckDefinition, Need, OwnAlert, Subject, listed
from fleetmem.checks.verdict import Check, Status, Verdicts

_FOREIGN = "did not put there"  # as the runner words it


@CheckDefinition(
    "store",
    lambda subject: subject.wanted.sidecar.vector_store.title,
    raises=OwnAlert(
        AlertName.STORE_DOWN, Status.FAIL, Severity.CRITICAL, "Writes wait, and recall goes by words: {}."
    ),
    needs=[Need.BANK],
    optional=True,
)
def check_store(subject: Subject, verdicts: Verdicts) -> list[Check]:
    """It is made for every [store](stores.md) but embedded Chroma. It fails when the store does not answer, lacks
    rows, or holds somebody else's. It warns when the inventory names another store than the host uses.
    Fix: Bring the server back. Run `repair store` for an embedded store, or to move the bank."""
    store, runner = subject.report.spec.sidecar.store, subject.report.runner
    facts, obstacle = runner.store if runner else None, subject.obstacle("store")
    repair = f"fleetmem repair store {subject.host}"
    if problem := obstacle.message if obstacle else facts and facts.problem:
        fix = "Bring the server back, or mend `store.api_key`. The runner goes on by itself."
        if _FOREIGN in problem:
            fix = "Stop whatever else writes there, and see docs/stores.md, under `Somebody else's rows`."
        elif not (store and store.url):
            fix = repair
        return [verdicts.failed(problem, "the runner, which compares it with the bank's rows file", fix)]
    if changes := subject.unapplied("sidecar.store.kind", "sidecar.store.url"):
        return [verdicts.warned(subject.report.spec.sidecar.vector_store.title, listed(changes), repair)]
    if store is None:
        return []
    if facts is None or not facts.in_step:
        return [verdicts.unknown("the runner is comparing its rows" if facts else subject.no_runner)]
    return [verdicts.passed(store.title, "it holds the same rows as the bank's rows file")]
