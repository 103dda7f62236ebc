"""What `sidecar.env` may hold: tuning, and nothing that the checks or the meter rely on."""

import json
import re
from typing import Annotated

from pydantic import AfterValidator

from fleetmem.inventory.problems import looks_like_secret
from fleetmem.protocol.spec import HEADER_NAME
from fleetmem.secrets.reference import is_reference

_SET_BY_KEY = {
    r"MODE|ENABLE_GRAPH|ENABLE_AGENT": "sidecar.mode",
    r"LLM_MODEL": "sidecar.llm.model",
    r"(LLM|OPENAI)_BASE_URL": "sidecar.llm.base_url",
    r"(LLM|OPENAI)_API_KEY": "sidecar.llm.api_key",
    r"(AGENT|LLM)_MAX_TOKENS": "sidecar.llm.min_output_tokens",
    r"LLM_TIMEOUT": "sidecar.llm.timeout",
    r"EMBEDDER_TIMEOUT": "sidecar.embedder.timeout",
    r"THINKING_MODE": "sidecar.llm.thinking",
    r"EMBEDD(ER|ING)_MODEL": "sidecar.embedder.model",
    r"EMBEDD(ER|ING)_BASE_URL": "sidecar.embedder.base_url",
    r"EMBEDD(ER|ING)_API_KEY": "sidecar.embedder.api_key",
    r"EMBEDD(ER|ING)_DIMS": "sidecar.embedder.dims",
    r"COLLECTION_NAME": "sidecar.collection",
    r"DATA_DIR": "the host's data_dir",
    r"(SERVER|API)_PORT": "the host's port",
}
_REFUSED = {
    r"(.*_)?(API_?KEYS?|SECRET|PASSWORD|TOKEN|CREDENTIALS?|AUTH)|.*_KEY": (
        "holds a key, and the sidecar is given none. Remove it; api_key takes a reference."
    ),
    r".*_(DIR|DB_PATH|COLLECTION_NAME)|HOME|TMPDIR|XDG_.*": (
        "moves a store or its logs out of the bank. Remove it, and use the host's data_dir."
    ),
    r"VECTOR_(STORE|HOST|PORT)": "changes the kind or the place of a store. Remove it, and use sidecar.store.",
    r"GRAPH_PROVIDER|CACHE_BACKEND|(NEO4J|MEMGRAPH|MYSQL|QDRANT|TENCENT|CHROMA|REDIS)_.*": (
        "changes the kind of a store, and fleetmem checks and snapshots only the embedded ones. Remove it."
    ),
    r".*_(URL|URI|HOST|PORT|ENDPOINT|PROXY|PROVIDER)|OPENAI_.*|API_PREFIX|LLM_EVAL_USER": (
        "points the sidecar at another endpoint, past the meter. Remove it, and use base_url or proxy."
    ),
    r"(LLM|EMBEDDER)_MAX_RETRIES": "the meter does the waiting and the retrying. Remove it.",
    r"CODING_ENABLED|HIERARCHY_TOPIC_WRITE|ANONYMIZED_TELEMETRY|HF_HUB_OFFLINE": (
        "fleetmem fixes this, to keep every write searchable, undoable and on the host. Remove it."
    ),
    r"PATH|PYTHON.*|LD_.*|FLEETMEM_.*": "changes how the sidecar is started. Remove it.",
}
# These tune a connection that the meter makes, and the sidecar does not.
_WITHOUT_EFFECT = {
    r"SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE": "Use sidecar.llm.ca_file.",
    r"MEMORY_(LLM|EMBEDDER)_RETRY_DELAY": "The meter does the retrying. Remove it.",
}
_SET_IN_REQUESTS = {"model", "dimensions", "max_tokens", "max_completion_tokens"}


def _name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("not a variable's name. Write NAME: value, with letters, digits and underscores.")
    setting = name.upper().removeprefix("HY_").removeprefix("MEMORY_")
    for pattern, key in _SET_BY_KEY.items():
        if re.fullmatch(pattern, setting):
            raise ValueError(f"another key sets this. Remove it, and use {key}.")
    for pattern, message in _REFUSED.items():
        if re.fullmatch(pattern, setting):
            raise ValueError(message)
    if name != name.upper():
        raise ValueError(f"Hy-Memory reads only upper-case names. Write {name.upper()}.")
    return name


def _value(value: str) -> str:
    if is_reference(value):
        raise ValueError("references are not resolved in env, and the sidecar is given no secret. Remove it.")
    if looks_like_secret(value) or re.search(r'(?i)(authorization|key|token|secret)"\s*:\s*"', value):
        raise ValueError("this looks like a literal secret. Remove it; api_key and headers take a reference.")
    if not value.isprintable():
        raise ValueError("has a line break or an invisible character. Write it on one line.")
    return value


def env_problem(name: str, value: str) -> str | None:
    """What only the name and the value together show."""
    if not name.endswith(("_EXTRA_BODY", "_EXTRA_HEADERS")):
        return None
    try:
        extra = json.loads(value)
    except (ValueError, RecursionError):
        extra = None
    if not isinstance(extra, dict):
        return "not a JSON object, so Hy-Memory would ignore it. Write one, in single quotes."
    if name.endswith("_HEADERS"):
        return next(filter(None, (_extra_header_problem(*header) for header in extra.items())), None)
    if taken := sorted(_SET_IN_REQUESTS & set(extra)):
        return f"sets {taken[0]}, which a key of the llm or the embedder sets. Use that key."
    return None


def env_advice(name: str) -> str | None:
    return next((advice for pattern, advice in _WITHOUT_EFFECT.items() if re.fullmatch(pattern, name)), None)


def _extra_header_problem(name: str, value: object) -> str | None:
    if not (HEADER_NAME.fullmatch(name) and isinstance(value, str) and value.isprintable()):
        return "holds something that is no header. Give each a plain name, and one line of text in quotes."
    if is_reference(value):
        return "references are not resolved in env. Move this header to the `headers` of the llm or embedder."
    return None


EnvName = Annotated[str, AfterValidator(_name)]
EnvValue = Annotated[str, AfterValidator(_value)]
