"""Are the models that answer the ones that the inventory names?"""

from fleetmem.checks.bank import embedder_fix
from fleetmem.checks.subject import Subject, listed
from fleetmem.checks.verdict import Check
from fleetmem.protocol.events import CapHit
from fleetmem.protocol.report import ModelSeen
from fleetmem.protocol.spec import EmbedderSpec, LlmSpec, Mode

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


def check_llm(subject: Subject) -> Check:
    report = subject.report
    return _model(
        subject,
        "llm",
        subject.wanted.sidecar.llm,
        report.runner.llm_model if report.runner else None,
        report.meter.llm,
    )


def check_embedder(subject: Subject) -> Check:
    report, wanted = subject.report, subject.wanted.sidecar.embedder
    return _model(
        subject,
        "embedder",
        wanted,
        report.runner.embedder_model if report.runner else None,
        report.meter.embedder,
    )


def _model(
    subject: Subject, check: str, wanted: LlmSpec | EmbedderSpec, running: str | None, seen: ModelSeen | None
) -> Check:
    verdicts, outage = subject.verdicts(check, wanted.model), subject.report.meter.outage
    if running is None:
        return verdicts.unknown(subject.no_runner)
    if running != wanted.model:
        fix = embedder_fix(subject) if check == "embedder" else subject.apply
        return verdicts.failed(running, "the running Hy-Memory client", fix)
    if changes := [
        c for c in subject.unapplied(f"sidecar.{check}.") if not c.key.endswith(("api_key", "dims"))
    ]:
        return verdicts.failed(f"{running}, with other settings", listed(changes), subject.apply)
    if outage and outage.model == check:
        evidence = f"{outage.reason}, first {subject.age(outage.since)}"
        return verdicts.failed(
            f"{running}, which gives no usable answer",
            evidence,
            outage.fix or f"Check {outage.base_url} and its key.",
        )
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


def check_dims(subject: Subject) -> Check:
    report, sidecar = subject.report, subject.wanted.sidecar
    wanted, seen, obstacle = sidecar.embedder.dims, report.meter.embedder, subject.obstacle("dims")
    verdicts = subject.verdicts("dims", wanted)
    collection = report.bank.collection(report.spec.sidecar.chroma_collection)
    graph = report.runner.graph if report.runner else None
    widths = {
        "runner": report.runner.dims if report.runner else None,
        "embedder": seen.width if seen else None,
        "Chroma": collection.dims if collection else None,
        "graph": obstacle.graph_dims if obstacle else graph.dims if graph else None,
    }
    evidence = ", ".join(f"{name} {width}" for name, width in widths.items() if width is not None)
    evidence += f"; the meter last saw the embedder's {subject.age(seen.at)}" if seen else ""
    for name, width in widths.items():
        if width not in (None, wanted):
            fixes = {
                "embedder": f"Have the gateway return {wanted} dimensions.",
                "graph": "fleetmem repair graph {}",
            }
            if subject.unapplied("sidecar.embedder.dims"):  # the bank is still that of the old width
                fixes = {}
            fix = fixes.get(name, "fleetmem repair embeddings {}").format(subject.wanted.name)
            return verdicts.failed(f"{width} ({name})", evidence, fix)
    needed = ["runner", "embedder", *(["graph"] if report.spec.sidecar.mode is Mode.ULTRA else [])]
    if unseen := [name for name in needed if widths[name] is None] + ["Chroma"] * bool(report.bank.error):
        return verdicts.unknown(f"no width is known for: {', '.join(unseen)}", "fleetmem verify --deep")
    return verdicts.passed(str(wanted), evidence)


def check_token_cap(subject: Subject) -> Check:
    report, event = subject.report, subject.report.meter.last_cap_hit
    verdicts = subject.verdicts("token_cap", "no answer cut short")
    if event is None or event.at < max(report.applied_at, report.at - _CAP_HIT_SHOWN):
        return verdicts.passed("none cut", "the meter, over the last day under these settings")
    hit = event.body
    assert isinstance(hit, CapHit)
    actual = f"the {hit.stage} answer was cut at {hit.cap} tokens"
    evidence = f"the meter, {subject.age(event.at)}; the cap was the {hit.owner}'s".replace(
        "the fleetmem", "fleetmem"
    )
    # Once nothing is parked or queued, the write that was cut has been dealt with.
    if hit.recovered or not (report.journal.parked or report.journal.queued):
        return verdicts.warned(actual, evidence, _CAP_FIXES[hit.owner])
    return verdicts.failed(actual, evidence, _CAP_FIXES[hit.owner])
