"""A stock sidecar's settings as the inventory's `sidecar` keys."""

import json
import re
from typing import Any

from pydantic import TypeAdapter, ValidationError

from fleetmem.audit import effective
from fleetmem.audit.case import Case
from fleetmem.inventory.sidecar_env import EnvName, EnvValue, env_problem
from fleetmem.inventory.sidecar_keys import LlmKeys

FILL_IN = None  # A key without a value: `validate` points at its line.
_HAVE_KEYS = {
    *effective.LLM_KEYS,
    *effective.LLM_URLS,
    *effective.EMBEDDER_KEYS,
    *effective.EMBEDDER_URLS,
    *("MEMORY_MODE", "HY_MEMORY_MODE", "MEMORY_LLM_MODEL", "MEMORY_EMBEDDER_MODEL", "MEMORY_EMBEDDING_DIMS"),
    *("MEMORY_COLLECTION_NAME", "MEMORY_DATA_DIR", "HY_MEMORY_SERVER_PORT", "HY_MEMORY_THINKING_MODE"),
    *("MEMORY_AGENT_MAX_TOKENS", "MEMORY_LLM_MAX_TOKENS"),
}
_THINKING_MODELS = re.compile("kimi|deepseek|qwen|hy3|hunyuan", re.IGNORECASE)


def sidecar_entry(case: Case, key_prefix: str) -> tuple[dict[str, Any], list[str]]:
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
    env, notes = _further_settings(variables.values)
    if env:
        entry["env"] = env
    notes += [
        f"{name} is left out: it may hold a secret." for name in variables.withheld if name not in _HAVE_KEYS
    ]
    notes += [f"{name} had credentials or a query, which are left out." for name in variables.trimmed]
    if any(FILL_IN in keys.values() for keys in (entry, entry["llm"], entry["embedder"])):
        notes.append("The keys without a value could not be seen from outside the process. Fill them in.")
    return entry, notes


def _caps(case: Case) -> dict[str, int]:
    """fleetmem must not lower a cap that the user has raised."""
    own, defaults = case.sidecar.variables.values.get("MEMORY_AGENT_MAX_TOKENS", ""), LlmKeys()
    cap = max(int(own) if own.isdecimal() else 0, case.sidecar.cap_override or 0)
    if cap <= defaults.min_output_tokens:
        return {}
    return {"min_output_tokens": cap, "max_output_tokens": max(cap, defaults.max_output_tokens)}


def _thinking(case: Case) -> dict[str, Any]:
    mode = case.sidecar.variables.values.get("HY_MEMORY_THINKING_MODE")
    if not mode or not _THINKING_MODELS.search(case.settings.llm.model.value or ""):
        return {}  # The stock server ignores the variable for other models.
    return {"thinking": dict.fromkeys(("write", "digest"), mode != "disabled")}


def _further_settings(values: dict[str, str]) -> tuple[dict[str, str], list[str]]:
    rules: TypeAdapter[dict[str, str]] = TypeAdapter(dict[EnvName, EnvValue])
    env, notes = {}, []
    for name, given in values.items():
        value = _without_cap(given) if name == "MEMORY_LLM_EXTRA_BODY" else given
        if name in _HAVE_KEYS or value in ("", "{}"):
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
