"""Can the stores find what they hold, is the embedder the one that filled them, and does the model extract?"""

from fleetmem.checks.subject import Subject
from fleetmem.checks.verdict import Check, Status
from fleetmem.protocol.spec import Mode

_OLD_NODE = "this node is of a release that does not look"
_OFTEN, _AT_LEAST = 1 / 3, 3


def check_index(subject: Subject) -> Check:
    runner, verdicts = subject.report.runner, subject.verdicts("index", "finds what the bank holds")
    if runner is None:
        return verdicts.unknown(subject.no_runner)
    if (index := runner.index) is None:
        return verdicts.unknown(_OLD_NODE, subject.apply)
    if index.problem:
        fix = f"fleetmem repair embeddings {subject.wanted.name}"
        return verdicts.failed("damaged, so searches miss memories", index.problem, fix)
    if not index.rows:
        return verdicts.passed("empty", "the bank holds no rows")
    return verdicts.passed(
        "sound", f"{index.sampled} of {index.rows} rows, searched for by their own vectors"
    )


def with_embedder_proof(subject: Subject, check: Check) -> Check:
    """A name and a width do not tell one embedder from another. Its vectors do."""
    proofs, verdicts = subject.report.proofs, subject.verdicts("embedder", check.expected)
    if check.status is not Status.PASS or proofs is None or (proof := proofs.embedder) is None:
        return check
    evidence = f"{proof.evidence}, {subject.age(proof.at)}"
    if proof.passed is None:
        return verdicts.unknown(f"its vectors could not be compared: {evidence}", "fleetmem verify --deep")
    if proof.passed:
        return verdicts.passed(check.actual, f"{check.evidence}; {evidence}")
    fix = f"Put the old embedder back, or take the new one: fleetmem repair embeddings {subject.wanted.name}"
    return verdicts.failed(f"{check.actual}, but not the embedder that filled the bank", evidence, fix)


def check_extraction(subject: Subject) -> Check:
    report, verdicts = subject.report, subject.verdicts("extraction", "the facts that were said")
    proofs, latest = report.proofs, report.extractions
    deep = f"fleetmem verify --deep --limit {subject.wanted.name}"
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
    return verdicts.unknown(
        f"the model has not been tried: {proof.evidence if proof else subject.no_runner}", deep
    )


def check_last_canary(subject: Subject) -> list[Check]:
    """A canary that was lost stays a finding until one gets through."""
    proof = subject.report.proofs.canary if subject.report.proofs else None
    if proof is None or proof.passed is not False:
        return []
    name = subject.wanted.name
    fix = f"fleetmem logs {name}, then fleetmem verify --deep --limit {name}"
    evidence = f"{proof.evidence}, {subject.age(proof.at)}"
    return [subject.verdicts("canary", "recalled").failed("lost", evidence, fix)]
