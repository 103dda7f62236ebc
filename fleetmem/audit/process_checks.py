"""Verdicts on a stock sidecar's process and settings."""

import ipaddress

from fleetmem.audit.sidecar import TAKE_OVER, AuditedSidecar, ModelSettings, Origin
from fleetmem.audit.survey import OwnerKind
from fleetmem.checks.verdict import Check
from fleetmem.protocol.spec import EmbedderSpec, LlmSpec

TESTED_VERSIONS = ("1.2.21", "2.0.6")


def check_sidecar(case: AuditedSidecar) -> Check:
    sidecar = case.sidecar
    it = case.about("sidecar", f"answering on port {sidecar.port}")
    if sidecar.silence:
        fix = "Wait if it is starting; else read its log, and restart it."
        return it.failed(sidecar.silence, str(sidecar), fix)
    actual = f"pid {sidecar.pid} answers on port {sidecar.port}"
    return it.passed(actual, f"/health; its bank is {sidecar.data_dir}")


def check_version(case: AuditedSidecar) -> Check:
    version, wanted = case.sidecar.version, case.wanted and case.wanted.version
    it = case.about("version", wanted or " or ".join(TESTED_VERSIONS))
    if version is None:
        return it.unknown("/info gave no answer")
    if wanted and version != wanted:
        return it.failed(version, "/info", "Install that version, or correct the inventory.")
    if not wanted and version not in TESTED_VERSIONS:
        return it.warned(version, "/info", "fleetmem is not tested with it, and may miss traces in its logs.")
    return it.passed(version, "/info")


def check_secrets(case: AuditedSidecar) -> Check:
    settings = case.settings
    keys = {"MEMORY_EMBEDDER_API_KEY": settings.embedder.key}
    if settings.mode.value != "lite":
        keys = {"MEMORY_LLM_API_KEY": settings.llm.key, **keys}
    it = case.about("secrets", "a key for each model")
    evidence = "the sidecar's environment" + (f" and {case.sidecar.dotenv}" if case.sidecar.dotenv else "")
    if missing := " and ".join(name for name, key in keys.items() if key == 0):
        actual = f"started without {missing}, so writes fail while /health says that all is well"
        return it.failed(actual, evidence, f"Restart it with {missing} set.")
    if None in keys.values():
        return it.unknown(f"no key in {evidence}, but a launcher or a .env since changed may have given one")
    return it.passed("the keys are set", evidence)


def check_mode(case: AuditedSidecar) -> Check:
    mode = case.settings.mode
    asked = {f"the profile {profile.name}": profile.mode for profile in case.profiles if profile.mode}
    if own := case.sidecar.variables.values.get("HY_MEMORY_MODE"):
        asked = {"its environment": own, **asked}
    wishes = {f"HY_MEMORY_MODE in {where}": wish.lower() for where, wish in asked.items()}
    if case.wanted:
        wishes = {"the inventory": case.wanted.mode}
    if mode.value is None:
        return case.about("mode", next(iter(wishes.values()), "a known mode")).unknown(mode.evidence)
    for where, wish in wishes.items():
        if wish != mode.value:
            evidence = f"{mode.evidence}; {where} says {wish}, but the server reads only MEMORY_MODE"
            fix = f"Restart it with MEMORY_MODE={wish}."
            return case.about("mode", wish).failed(mode.value, evidence, fix)
    if not wishes and mode.origin is Origin.DEFAULT and case.sidecar.has_graph_file:
        evidence = f"{mode.evidence}; yet the bank has a graph, so it once ran in ultra"
        return case.about("mode", "ultra").warned(mode.value, evidence, "Restart it with MEMORY_MODE set.")
    return case.about("mode", mode.value).passed(mode.value, mode.evidence)


def check_llm(case: AuditedSidecar) -> Check:
    if case.settings.mode.value == "lite":
        return case.about("llm", "none in lite mode").passed("not used", case.settings.mode.evidence)
    return _check_endpoint(case, "llm", case.settings.llm, case.wanted.llm if case.wanted else None)


def check_embedder(case: AuditedSidecar) -> Check:
    wanted = case.wanted.embedder if case.wanted else None
    return _check_endpoint(case, "embedder", case.settings.embedder, wanted)


def _check_endpoint(
    case: AuditedSidecar, name: str, seen: ModelSettings, wanted: LlmSpec | EmbedderSpec | None
) -> Check:
    model, url = seen.model, seen.url
    it = case.about(name, f"{wanted.model} at {wanted.base_url}" if wanted else "a model that was chosen")
    if model.value is None or (wanted and url.value is None):
        return it.unknown(model.evidence if model.value is None else url.evidence)
    actual = f"{model.value} at {url.value.rstrip('/')}" if url.value else model.value
    evidence = f"{model.evidence}; {url.evidence}"
    fix = f"Restart it with {model.variable} and {url.variable} set as they should be."
    if wanted:
        return it.passed(actual, evidence) if actual == it.expected else it.failed(actual, evidence, fix)
    if model.origin is Origin.DEFAULT:
        # With nothing set but a key, OpenAI's defaults may be what the user wants.
        may_be_meant = url.origin is Origin.DEFAULT and seen.key
        return (it.warned if may_be_meant else it.failed)(f"the default, {actual}", evidence, fix)
    if url.origin is Origin.DEFAULT:
        return it.warned(actual, f"{evidence}: the key and the conversations go to OpenAI", fix)
    return it.passed(actual, evidence)


def check_listener(case: AuditedSidecar) -> Check:
    address, it = case.sidecar.address, case.about("listener", "loopback only")
    if address is None:
        return it.unknown("it does not listen")
    if ipaddress.ip_address(address).is_loopback:
        return it.passed(address, "/proc/net/tcp")
    actual = f"{address}: whoever reaches the port can read and delete every memory"
    return it.warned(actual, "/proc/net/tcp; the API has no login", "Restart it with --host 127.0.0.1.")


def check_service(case: AuditedSidecar) -> Check:
    supervisor, it = case.sidecar.supervisor, case.about("service", "started again after a crash or a reboot")
    evidence = "its cgroup, cron's tables and systemd's timers"
    if supervisor.kind is OwnerKind.PROCESS:
        return it.warned("no unit or cron line starts it", evidence, f"Give it a unit, or {TAKE_OVER}.")
    return it.passed(f"started by {supervisor.name}", evidence)
