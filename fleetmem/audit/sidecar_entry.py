"""A stock sidecar's settings as the inventory's `sidecar` keys."""

import json
import re
from typing import Any

from pydantic import TypeAdapter, ValidationError

from fleetmem.audit.sidecar import EMBEDDER_KEYS, EMBEDDER_URLS, LLM_KEYS, LLM_URLS, STORE_KEY, AuditedSidecar
from fleetmem.audit.survey import Variables
from fleetmem.inventory.gateway_values import header_problem
from fleetmem.inventory.sidecar_env import EnvName, EnvValue, env_problem
from fleetmem.inventory.sidecar_keys import LlmKeys
from fleetmem.protocol.spec import DEFAULT_TIMEOUTS, METERS_HEADERS, NO_KEY, StoreKind

FILL_IN = None  # A key without a value: `validate` points at its line.
_HAVE_KEYS = {
    *LLM_KEYS,
    *LLM_URLS,
    *EMBEDDER_KEYS,
    *EMBEDDER_URLS,
    *("MEMORY_MODE", "HY_MEMORY_MODE", "MEMORY_LLM_MODEL", "MEMORY_EMBEDDER_MODEL", "MEMORY_EMBEDDING_DIMS"),
    *("MEMORY_COLLECTION_NAME", "MEMORY_DATA_DIR", "HY_MEMORY_SERVER_PORT", "HY_MEMORY_THINKING_MODE"),
    *("MEMORY_AGENT_MAX_TOKENS", "MEMORY_LLM_MAX_TOKENS"),
    *("MEMORY_VECTOR_STORE", "MEMORY_VECTOR_HOST", "MEMORY_VECTOR_PORT", STORE_KEY),
}
_HEADERS = {"llm": "MEMORY_LLM_EXTRA_HEADERS", "embedder": "MEMORY_EMBEDDER_EXTRA_HEADERS"}
_THINKING_MODELS = re.compile("kimi|deepseek|qwen|hy3|hunyuan", re.IGNORECASE)


def sidecar_entry(case: AuditedSidecar, key_prefix: str) -> tuple[dict[str, Any], list[str]]:
    """The keys, and notes on what they leave out. Secret references start with `env:` and the prefix."""
    settings, variables = case.settings, case.sidecar.variables
    llm, embedder = settings.llm, settings.embedder
    entry: dict[str, Any] = {
        "version": case.sidecar.version,
        "mode": settings.mode.value,
        "llm": {
            "model": llm.model.value,
            "base_url": llm.url.value,
            "api_key": f"env:{key_prefix}GATEWAY_KEY",
            **_caps(case),
            **_thinking(case),
        },
        "embedder": {"model": embedder.model.value, "dims": settings.dims},
    }
    if embedder.url.value != llm.url.value:
        entry["embedder"]["base_url"] = embedder.url.value
    if embedder.key != llm.key:
        entry["embedder"]["api_key"] = f"env:{key_prefix}EMBEDDER_KEY"
    if settings.collection != "agent_memories":
        entry["collection"] = settings.collection
    if settings.store_url and settings.vector_store in (StoreKind.CHROMA, StoreKind.QDRANT):
        key = {"api_key": f"env:{key_prefix}STORE_KEY"} if variables.withheld.get(STORE_KEY) else {}
        entry["store"] = {"kind": settings.vector_store, "url": settings.store_url, **key}
    elif settings.vector_store in (StoreKind.QDRANT, StoreKind.FAISS):
        entry["store"] = {"kind": settings.vector_store}
    _add_headers(entry, variables, key_prefix)
    timeouts = _longer_timeouts(variables.values)
    for kind, timeout in timeouts.items():
        entry[kind]["timeout"] = timeout
    carried = {*_HAVE_KEYS, *(f"MEMORY_{kind.upper()}_TIMEOUT" for kind in timeouts)}
    carried |= {name for name in _HEADERS.values() if variables.headers.get(name)}
    env, notes = _further_settings({n: v for n, v in variables.values.items() if n not in carried})
    if env:
        entry["env"] = env
    notes += [
        f"{name} is left out: it may hold a secret." for name in variables.withheld if name not in carried
    ]
    notes += [f"{name} had credentials or a query, which are left out." for name in variables.trimmed]
    notes += [
        f"The values of {name} may be secrets, and were not copied. Point each reference in headers at yours."
        for name in _HEADERS.values()
        if None in variables.headers.get(name, {}).values()
    ]
    notes += [
        f"{name} is set for the sidecar. If the gateway needs it, set llm.{'ca_file' if 'CERT' in name else 'proxy'}."
        for name in variables.network
    ]
    if any(FILL_IN in keys.values() for keys in (entry, entry["llm"], entry["embedder"])):
        notes.append("The keys without a value could not be seen from outside the process. Fill them in.")
    return entry, notes


def _add_headers(entry: dict[str, Any], variables: Variables, key_prefix: str) -> None:
    """A value that stayed on the host becomes a reference."""
    for kind, variable in _HEADERS.items():
        headers = {
            name: value
            if value and not header_problem(name, value)
            else "env:" + re.sub("[^A-Z0-9]", "_", f"{key_prefix}{kind}_{name}".upper())
            for name, value in variables.headers.get(variable, {}).items()
            if name.lower() not in METERS_HEADERS
        }
        if headers:
            entry[kind]["headers"] = headers
    llm, embedder = entry["llm"], entry["embedder"]
    if _authorizes(llm):  # In Hy-Memory too, this header takes the key's place.
        embedder.setdefault("api_key", llm["api_key"])
        llm["api_key"] = NO_KEY
    if _authorizes(embedder) or (_authorizes(llm) and "base_url" not in embedder):
        embedder["api_key"] = NO_KEY


def _authorizes(model: dict[str, Any]) -> bool:
    return "authorization" in map(str.lower, model.get("headers", ()))


def _longer_timeouts(values: dict[str, str]) -> dict[str, str]:
    """fleetmem must not give up sooner than the user has asked for."""
    given = {kind: values.get(f"MEMORY_{kind.upper()}_TIMEOUT", "") for kind in DEFAULT_TIMEOUTS}
    return {
        kind: f"{seconds}s"
        for kind, seconds in given.items()
        if seconds.isdecimal() and int(seconds) > DEFAULT_TIMEOUTS[kind]
    }


def _caps(case: AuditedSidecar) -> dict[str, int]:
    """fleetmem must not lower a cap that the user has raised."""
    own, defaults = case.sidecar.variables.values.get("MEMORY_AGENT_MAX_TOKENS", ""), LlmKeys()
    cap = max(int(own) if own.isdecimal() else 0, case.sidecar.cap_override or 0)
    if cap <= defaults.min_output_tokens:
        return {}
    return {"min_output_tokens": cap, "max_output_tokens": max(cap, defaults.max_output_tokens)}


def _thinking(case: AuditedSidecar) -> dict[str, Any]:
    mode = case.sidecar.variables.values.get("HY_MEMORY_THINKING_MODE")
    if not mode or not _THINKING_MODELS.search(case.settings.llm.model.value or ""):
        return {}  # The stock server ignores the variable for other models.
    return {"thinking": dict.fromkeys(("write", "digest"), mode != "disabled")}


def _further_settings(values: dict[str, str]) -> tuple[dict[str, str], list[str]]:
    rules: TypeAdapter[dict[str, str]] = TypeAdapter(dict[EnvName, EnvValue])
    env, notes = {}, []
    for name, given in values.items():
        value = _without_cap(given) if name == "MEMORY_LLM_EXTRA_BODY" else given
        if value in ("", "{}"):
            continue
        try:
            rules.validate_python({name: value})
            problem = env_problem(name, value)
        except ValidationError as error:
            problem = error.errors()[0]["msg"].removeprefix("Value error, ")
        if problem:
            notes.append(f"{name} is left out: {problem.partition('. ')[0].rstrip('.')}.")
        else:
            env[name] = value
    return env, notes


def _without_cap(body: str) -> str:
    try:
        return json.dumps({key: value for key, value in json.loads(body).items() if key != "max_tokens"})
    except (ValueError, AttributeError):  # Not an object: the inventory's own rule says so.
        return body
