"""Are the models that answer the ones that the inventory names?"""

from fleetmem.checks.alert_names import AlertName
from fleetmem.checks.bank import embedder_fix
from fleetmem.checks.definition import CheckDefinition, Drift, Need, Subject, listed
from fleetmem.checks.journal import writes_are_held_up
from fleetmem.checks.verdict import Check, Status, Verdicts
from fleetmem.protocol.events import CapHit
from fleetmem.protocol.report import ModelSeen, NodeReport
from fleetmem.protocol.spec import Mode

_CAP_HIT_SHOWN = 86400.0
_THINKING_FIX = (
    "Set sidecar.llm.thinking.style to the switch that the server takes: reasoning_effort (Ollama), "
    "chat_template (vLLM, llama.cpp) or reasoning (OpenRouter)."
)
_CAP_FIXES = {
    "fleetmem": "Raise llm.min_output_tokens and llm.max_output_tokens, or set llm.thinking.write to false.",
    "model": "The model allows no more: set llm.thinking.write to false, or choose another model.",
    "gateway": "Raise the gateway's own limit on output tokens.",
}


def _its_model_is_out(check: Check, report: NodeReport) -> bool:
    return report.meter.outage is not None and report.meter.outage.model == check.check


@CheckDefinition(
    "llm",
    lambda subject: subject.wanted.sidecar.llm.model,
    needs=[Need.GATEWAY],
    obscured=_its_model_is_out,
    unsteady=lambda report: report.meter.outage,
)
def check_llm(subject: Subject, verdicts: Verdicts) -> Check:
    """It fails when the client's model or a setting differs from the inventory, when the gateway fails, or when
    the server [cuts a prompt](models.md) to its context. It also fails when replies name another model than
    they did at the last `apply`; an alias that stays the same passes. It warns when the model reasons although
    thinking is off.
    Fix: Mend the gateway, raise the context that it names, or set `thinking.style`. Run `apply` to accept a new
    name."""
    runner = subject.report.runner
    return _model(subject, verdicts, runner.llm_model if runner else None, subject.report.meter.llm)


@CheckDefinition(
    "embedder",
    lambda subject: subject.wanted.sidecar.embedder.model,
    needs=[Need.DEEP_LOOK],
    obscured=_its_model_is_out,
    unsteady=lambda report: report.meter.outage,
)
def check_embedder(subject: Subject, verdicts: Verdicts) -> Check:
    """It fails as `llm` does for another model, setting or name, and for a failing gateway. It also fails when
    a [trial](#where-the-evidence-comes-from) gives stored texts other vectors than the bank holds, although the
    name is the same.
    Fix: Mend the gateway, put the old embedder back, or run [`repair embeddings`](repair.md)."""
    runner, seen = subject.report.runner, subject.report.meter.embedder
    check = _model(subject, verdicts, runner.embedder_model if runner else None, seen)
    # A name and a width do not tell one embedder from another. Its vectors do.
    proofs = subject.report.proofs
    if check.status is not Status.PASS or proofs is None or (proof := proofs.embedder) is None:
        return check
    evidence = f"{proof.evidence}, {subject.age(proof.at)}"
    if proof.passed is None:
        return verdicts.unknown(f"its vectors could not be compared: {evidence}", "fleetmem verify --deep")
    if proof.passed:
        return verdicts.passed(check.actual, f"{check.evidence}; {evidence}")
    fix = f"Put the old embedder back, or take the new one: fleetmem repair embeddings {subject.host}"
    return verdicts.failed(f"{check.actual}, but not the embedder that filled the bank", evidence, fix)


def _model(subject: Subject, verdicts: Verdicts, running: str | None, seen: ModelSeen | None) -> Check:
    check, outage = verdicts.check, subject.report.meter.outage
    if running is None:
        return verdicts.unknown(subject.no_runner)
    if running != verdicts.expected:
        fix = embedder_fix(subject) if check == "embedder" else subject.apply
        return verdicts.failed(running, "the running Hy-Memory client", fix)
    unapplied = subject.unapplied(f"sidecar.{check}.")
    if changes := [change for change in unapplied if not change.key.endswith(("api_key", "dims"))]:
        return verdicts.failed(f"{running}, with other settings", listed(changes), subject.apply)
    if outage and outage.model == check:
        evidence = f"{outage.reason}, first {subject.age(outage.since)}"
        fix = outage.fix or f"Check {outage.base_url} and its key."
        return verdicts.failed(f"{running}, which gives no usable answer", evidence, fix)
    if seen is None or seen.asked != running:
        return verdicts.passed(running, "the running Hy-Memory client; the meter has seen no call yet")
    evidence = f"the meter's last call, {subject.age(seen.at)}"
    actual = running if seen.named in (None, running) else f"{running}, answered by {seen.named}"
    if seen.renamed:
        fix = f"Check the gateway's routing. To accept the change: {subject.apply}"
        return verdicts.failed(actual, f"{evidence}; until then it was answered by {seen.first_named}", fix)
    if check == "llm" and (keys := subject.report.meter.thinks_anyway):
        switches = " and ".join(f"thinking.{key}" for key in keys)
        return verdicts.warned(
            f"{actual}, which still reasons", f"{evidence}, with {switches} false", _THINKING_FIX
        )
    return verdicts.passed(actual, evidence)


@CheckDefinition(
    "dims", lambda subject: subject.wanted.sidecar.embedder.dims, needs=[Need.GATEWAY, Need.BANK]
)
def check_dims(subject: Subject, verdicts: Verdicts) -> Check:
    """It fails when any two widths differ among the inventory, the runner, the embedder's last vector, the
    vector store and the graph.
    Fix: Run [`repair graph` or `repair embeddings`](repair.md), as it says."""
    report, sidecar = subject.report, subject.wanted.sidecar
    wanted, seen, obstacle = sidecar.embedder.dims, report.meter.embedder, subject.obstacle("dims")
    collection = report.bank.collection(report.spec.sidecar.chroma_collection)
    graph = report.runner.graph if report.runner else None
    store = "store" if report.spec.sidecar.store else "Chroma"
    widths = {
        "runner": report.runner.dims if report.runner else None,
        "embedder": seen.width if seen else None,
        store: collection.dims if collection else None,
        "graph": obstacle.graph_dims if obstacle else graph.dims if graph else None,
    }
    evidence = ", ".join(f"{name} {width}" for name, width in widths.items() if width is not None)
    evidence += f"; the meter last saw the embedder's {subject.age(seen.at)}" if seen else ""
    for name, width in widths.items():
        if width not in (None, wanted):
            return verdicts.failed(f"{width} ({name})", evidence, _width_fix(subject, name))
    needed = ["runner", "embedder", *(["graph"] if report.spec.sidecar.mode is Mode.ULTRA else [])]
    if unseen := [name for name in needed if widths[name] is None] + [store] * bool(report.bank.error):
        return verdicts.unknown(f"no width is known for: {', '.join(unseen)}", "fleetmem verify --deep")
    return verdicts.passed(str(wanted), evidence)


def _width_fix(subject: Subject, place: str) -> str:
    is_applied = not subject.unapplied("sidecar.embedder.dims")  # else the bank is still of the old width
    if is_applied and place == "embedder":
        return f"Have the gateway return {subject.wanted.sidecar.embedder.dims} dimensions."
    return f"fleetmem repair {'graph' if is_applied and place == 'graph' else 'embeddings'} {subject.host}"


@CheckDefinition(
    "token_cap",
    "no answer cut short",
    alerts=[AlertName.TOKEN_CAP_HIT],
    drift=Drift.NEVER,
    unsteady=writes_are_held_up,
)
def check_token_cap(subject: Subject, verdicts: Verdicts) -> Check:
    """It warns when the meter saw an answer cut in the last day. It fails if no retry recovered and writes
    still wait or are parked.
    Fix: Raise the cap that it names, or turn thinking off."""
    report, event = subject.report, subject.report.meter.last_cap_hit
    if event is None or event.at < max(report.applied_at, report.at - _CAP_HIT_SHOWN):
        return verdicts.passed("none cut", "the meter, over the last day under these settings")
    hit = event.body
    assert isinstance(hit, CapHit)
    actual = f"the {hit.stage} answer was cut at {hit.cap} tokens"
    owner = "fleetmem" if hit.owner == "fleetmem" else f"the {hit.owner}"
    evidence = f"the meter, {subject.age(event.at)}; the cap was {owner}'s"
    # Once nothing is parked or queued, the write that was cut has been dealt with.
    if hit.recovered or not (report.journal.parked or report.journal.queued):
        return verdicts.warned(actual, evidence, _CAP_FIXES[hit.owner])
    return verdicts.failed(actual, evidence, _CAP_FIXES[hit.owner])
