"""Can the stores find what they hold, does the model extract, and does a fact get all the way through?"""

from fleetmem.checks.definition import CheckDefinition, Drift, Need, Subject
from fleetmem.checks.verdict import Check, Verdicts
from fleetmem.protocol.requests import CanaryResult
from fleetmem.protocol.spec import Mode

_OLD_NODE = "this node is of a release that does not look"
_OFTEN, _AT_LEAST = 1 / 3, 3


@CheckDefinition("index", "finds what the bank holds", needs=[Need.BANK, Need.DEEP_LOOK])
def check_index(subject: Subject, verdicts: Verdicts) -> Check:
    """It fails when the runner does not find stored rows by their own vectors.
    Fix: Run `repair embeddings`. The next digest or backup does that by itself."""
    runner = subject.report.runner
    if runner is None:
        return verdicts.unknown(subject.no_runner)
    if runner.store and not runner.store.in_step:
        return verdicts.unknown(runner.store.problem or "the runner is comparing its store's rows")
    if (index := runner.index) is None:
        return verdicts.unknown(_OLD_NODE, subject.apply)
    if index.problem:
        fix = f"fleetmem repair embeddings {subject.host}"
        return verdicts.failed("damaged, so searches miss memories", index.problem, fix)
    if not index.rows:
        return verdicts.passed("empty", "the bank holds no rows")
    evidence = f"{index.sampled} of {index.rows} rows, searched for by their own vectors"
    return verdicts.passed("sound", evidence)


@CheckDefinition("extraction", "the facts that were said", drift=Drift.ON_WARNING, needs=[Need.DEEP_LOOK])
def check_extraction(subject: Subject, verdicts: Verdicts) -> Check:
    """It fails when, in a trial, the model extracts nothing or a placeholder from a plain fact. It warns when
    the latest facts often have no basis in their conversations, which nothing else would tell you.
    Fix: Mend or change the model, then run `verify --deep`."""
    report = subject.report
    proofs, latest = report.proofs, report.extractions
    deep = f"fleetmem verify --deep --limit {subject.host}"
    if report.spec.sidecar.mode is Mode.LITE:
        return verdicts.passed("none needed", "mode lite extracts nothing")
    if proofs is None:
        return verdicts.unknown(_OLD_NODE, subject.apply)
    proof = proofs.extraction
    if proof and proof.passed is False:
        fix = f"Mend or change the model, then: {deep}. Writes that stored nothing meanwhile are then tried again."
        return verdicts.failed("facts are dropped", f"{proof.evidence}, {subject.age(proof.at)}", fix)
    if latest.baseless >= max(_AT_LEAST, _OFTEN * latest.with_facts):
        evidence = f"{latest.baseless} of the last {latest.with_facts} writes that made facts"
        return verdicts.warned("facts with no basis in their turns", evidence, "Choose a stronger model.")
    if latest.last_fact_at and not (proof and proof.passed and proof.at > latest.last_fact_at):
        return verdicts.passed("extracts", f"a write made facts {subject.age(latest.last_fact_at)}")
    if proof and proof.passed:
        return verdicts.passed("extracts", f"{proof.evidence}, {subject.age(proof.at)}")
    evidence = f"the model has not been tried: {proof.evidence if proof else subject.no_runner}"
    return verdicts.unknown(evidence, deep)


@CheckDefinition(
    "canary",
    "recalled",
    needs=[Need.DEEP_LOOK],
    optional=True,
    obscured=lambda check, report: report.meter.outage,
)
def check_canary(subject: Subject, verdicts: Verdicts) -> list[Check]:
    """It fails when a fact that the deep look writes through the gate, and then contradicts, is not reconciled
    and recalled. Without `--deep` it is shown only while the last one failed.
    Fix: Read `logs HOST`."""
    proof = subject.report.proofs.canary if subject.report.proofs else None
    if proof is None or proof.passed is not False:
        return []
    fix = f"fleetmem logs {subject.host}, then fleetmem verify --deep --limit {subject.host}"
    evidence = f"{proof.evidence}, {subject.age(proof.at)}"
    return [verdicts.failed("lost", evidence, fix)]


def canary_verdict(host: str, result: CanaryResult) -> Check:
    """Of a canary that has just been sent."""
    verdicts, logs = check_canary.about(host), f"fleetmem logs {host}"
    if result.passed is None:
        return verdicts.unknown(result.evidence, logs)
    if result.passed:
        return verdicts.passed("recalled", result.evidence)
    return verdicts.failed("lost", result.evidence, logs)
