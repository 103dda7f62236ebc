"""Verdicts on what became of a stock sidecar's writes and digests, and on the profiles that write."""

from collections.abc import Iterator

from fleetmem.audit.sidecar import TAKE_OVER, AuditedSidecar
from fleetmem.audit.survey import DEFAULT_AGENT, LossKind, Namespace
from fleetmem.checks.verdict import Check, Verdicts
from fleetmem.protocol.spec import is_version_1
from fleetmem.wording import counted

_SMALLEST_CLUSTER = 4


def check_token_cap(case: AuditedSidecar) -> Check:
    it = case.about("token_cap", "no write lost to a token cap")
    if case.sidecar.pipeline.error:
        return it.unknown(case.sidecar.pipeline.error)
    fix = f"Use a model that does not reason, or {TAKE_OVER}, which raises the cap."
    if not is_version_1(case.sidecar.version):
        fix += """ MEMORY_LLM_EXTRA_BODY='{"max_tokens":16000}' raises it too."""
    lost = _losses(case, it, LossKind.CAPPED, "lost facts to an empty or cut answer from the model", fix)
    return lost or it.passed(f"none in {counted(case.sidecar.pipeline.writes, 'write')}", _pipeline_log(case))


def check_journal(case: AuditedSidecar) -> Check:
    pipeline, it = case.sidecar.pipeline, case.about("journal", "every write is stored or kept for later")
    if pipeline.error:
        return it.unknown(pipeline.error)
    fix = f"A stock sidecar has no journal: {TAKE_OVER}, and such writes wait in one."
    if lost := _losses(case, it, LossKind.FAILED, "failed, and nothing tries them again", fix):
        return lost
    # The stock server cannot digest, and Kuzu admits one process: a digest means that it was down.
    stops = [digest.at for digest in pipeline.digests if digest.at < case.sidecar.started_at]
    is_patched = any(job.digests and job.calls_added_route for job in case.sidecar.supervisor.jobs)
    if stops and not is_patched and case.settings.graph_store == "kuzu":
        actual = f"it is stopped for digests, last {case.ago(max(stops))}; writes sent meanwhile are lost"
        return it.warned(actual, _pipeline_log(case), fix)
    return it.passed(f"no failure in {counted(pipeline.writes, 'write')}", _pipeline_log(case))


def _losses(case: AuditedSidecar, it: Verdicts, kind: LossKind, what: str, fix: str) -> Check | None:
    pipeline = case.sidecar.pipeline
    losses = [loss for loss in pipeline.losses if loss.kind is kind]
    if not losses:
        return None
    last = max(loss.at for loss in losses)
    actual = f"{len(losses)} of {counted(pipeline.writes, 'write')} {what}; the last {case.ago(last)}"
    evidence = f"{_pipeline_log(case)}: in {', '.join(sorted({loss.label for loss in losses}))}"
    return (it.failed if case.is_recent(last) else it.warned)(actual, evidence, fix)


def check_digest(case: AuditedSidecar) -> Check:
    sidecar, mode = case.sidecar, case.settings.mode
    it = case.about("digest", "facts are digested at least every other day")
    fix = f"Hy-Memory never digests by itself: {TAKE_OVER}, and `fleetmem run` does so each night."
    if not mode.value:
        return it.unknown(mode.evidence)
    if mode.value != "ultra":
        return it.passed(f"none in {mode.value} mode", mode.evidence)
    last = max((digest.at for digest in sidecar.pipeline.digests), default=None)
    refused_at = sidecar.log.locked_out_at
    if refused_at and case.is_recent(refused_at) and refused_at > max(last or 0, sidecar.started_at - 1):
        actual = f"another process was refused the graph {case.ago(refused_at)}: Kuzu admits only the sidecar"
        fix = f"Stop the sidecar for a digest, or {TAKE_OVER}."
        return it.failed(actual, "the log: Could not set lock on file", fix)
    if case.blindness:
        return it.unknown(case.blindness)
    waiting = [each for each in case.namespaces if each.undigested >= _SMALLEST_CLUSTER]
    # Facts that no agent looks at are the namespace check's to report.
    waiting = [each for each in waiting if each.agent_id != DEFAULT_AGENT or each.ids in case.readers]
    if sidecar.pipeline.error and any(each.undigested < each.memories for each in waiting):
        return it.unknown(f"facts wait, and the last digest's time is not known: {sidecar.pipeline.error}")
    evidence = f"the marks in the vector store's files, and {_pipeline_log(case)}"
    if overdue := [problem for each in waiting if (problem := _overdue(case, each))]:
        job = next((job.name for job in sidecar.supervisor.jobs if job.digests), None)
        if job and case.is_recent(sidecar.pipeline.since) and last is None:
            return it.warned("; ".join(overdue), evidence, f"The bank is new: see that {job} does digest it.")
        return it.failed("; ".join(overdue), evidence, f"Find out why {job} does not do it." if job else fix)
    return it.passed(f"the last was {case.ago(last)}" if last else "too few facts wait for one", evidence)


def _overdue(case: AuditedSidecar, namespace: Namespace) -> str | None:
    waiting = f"{namespace.undigested} facts wait in {namespace.label}"
    digest = next((each for each in case.sidecar.pipeline.digests if each.ids == namespace.ids), None)
    if digest is None:
        return f"{waiting}, and no digest is on record"
    if digest.failed:
        return f"{waiting}, and the digest {case.ago(digest.at)} failed"
    # Facts that fit no cluster wait for ever, so their number alone is no fault.
    return None if case.is_recent(digest.at) else f"{waiting}, and the last digest was {case.ago(digest.at)}"


def check_profiles(case: AuditedSidecar) -> Iterator[Check]:
    version = case.sidecar.version or ""
    for profile in case.profiles:
        it, home = case.about("profile", "saves every turn, and recalls", profile.name), profile.home
        if not profile.has_plugin:
            fix = "Link that to the hy_memory_hermes package."
            yield it.failed("has no memory: the plugin is missing", f"{home}/plugins/hy-memory", fix)
        elif not profile.user_id:
            actual = "has no memory: it has no user id"
            yield it.failed(actual, f"{home}/.env", "Set HY_MEMORY_USER_ID there.")
        elif not profile.writes_each_turn:
            fix = "Set HY_MEMORY_WRITE_TURN_WINDOW=1 there."
            yield it.warned("holds turns back, and loses them in a crash", f"{home}/.env", fix)
        elif case.settings.mode.value == "ultra" and version.startswith("2."):
            evidence = f"Hy-Memory {version} returns them under a key that the plugin does not read"
            fix = f"To have them passed on, {TAKE_OVER}."
            yield it.warned("never sees the digest's schemas", evidence, fix)
        else:
            yield it.passed(f"writes as {profile.user_id}/{profile.agent_id}", f"{home}/.env")


def _pipeline_log(case: AuditedSidecar) -> str:
    since = case.sidecar.pipeline.since
    return "the pipeline log in cache.db" + (f", from {case.ago(since)} on" if since else "")
