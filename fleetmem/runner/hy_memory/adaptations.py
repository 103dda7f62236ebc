"""The changes that the runner makes to Hy-Memory's own classes."""

import functools
import os
from collections.abc import Awaitable, Callable
from typing import Any

from ..activity import FaultSource, Stage, current, note_fault, setting, stage
from ..stores.chroma_watch import without_vectors
from . import names

Coroutine = Callable[..., Awaitable[Any]]

CACHED_VECTORS = 500  # Hy-Memory would keep 10,000, over a gigabyte at 4,096 dimensions
_LONGEST_HISTORY = 12_000  # characters

# The tags that extraction is shown, by (user, agent). 1.x reads the whole bank for them at every write.
known_tags: dict[tuple[str, str], set[str]] = {}


def _replace(name: str, replacement: Callable[[Any], Any]) -> None:
    module, _, path = name.partition(":")
    owner, _, attribute = path.rpartition(".")
    setattr(names.find(f"{module}:{owner}"), attribute, replacement(names.find(name)))


def _with(variable: Any, value: object) -> Callable[[Coroutine], Coroutine]:
    def decorate(original: Coroutine) -> Coroutine:
        @functools.wraps(original)
        async def scoped(*args: Any, **kwargs: Any) -> Any:
            with setting(variable, value):
                return await original(*args, **kwargs)

        return scoped

    return decorate


def _reporting_fallback(original: Coroutine) -> Coroutine:
    async def reconcile(*args: Any, **kwargs: Any) -> Any:
        result = await original(*args, **kwargs)
        if getattr(result, "degraded", False):
            note_fault(FaultSource.SDK, "reconciling failed, and Hy-Memory fell back to adding everything")
        elif not result.success:
            note_fault(FaultSource.SDK, "reconciling failed")
        return result

    return reconcile


def _noting_the_offer(original: Coroutine) -> Coroutine:
    async def prepare_materials(*args: Any, **kwargs: Any) -> Any:
        materials = await original(*args, **kwargs)
        if (activity := current.get()) and activity.offered is None:
            activity.offered = materials["stats"]
        return materials

    return prepare_materials


def _digested_once(original: Callable[[Any], bool]) -> Callable[[Any], bool]:
    """2.x never counts a fact that came without a conversation as digested, and pays for it 128 times a night."""

    def is_fresh(fact: Any) -> bool:
        marks = fact.custom or {}
        if marks.get("source_raw_memory_ids") or fact.source_raw_memory_id:
            return original(fact)
        return original(fact) and not (marks.get("s2_evidence_count") or marks.get("s2_reviewed_count"))

    return is_fresh


def _remembering_tags(original: Coroutine) -> Coroutine:
    async def collect(writer: Any, store: Any, user_id: str, agent_id: str) -> list[str]:
        tags = known_tags.get((user_id, agent_id))
        if tags is None:
            with setting(without_vectors, True):
                tags = known_tags[user_id, agent_id] = set(await original(writer, store, user_id, agent_id))
        return sorted(tags)

    return collect


def _brief_history(original: Coroutine) -> Coroutine:
    """Users' messages are shown whole. One that nearly filled the model's context would fail every later write."""

    async def history(*args: Any, **kwargs: Any) -> str:
        with setting(without_vectors, True):
            text: str = await original(*args, **kwargs)
        return text if len(text) <= _LONGEST_HISTORY else f"...{text[-_LONGEST_HISTORY:]}"

    return history


def _without_tool_messages(original: Any) -> Any:
    """With the coding store off, Hy-Memory no longer takes tool traffic out of a conversation."""
    has_any, strip = (
        names.find(f"coding.preproc:{n}") for n in ("has_any_tool_message", "strip_tool_messages")
    )

    def parse_input(data: Any) -> Any:
        content, messages, kind = original(data)
        return content, strip(messages) if has_any(messages) else messages, kind

    return staticmethod(parse_input)


async def _embed_at_once_with_meta(service: Any, text: str, use_cache: bool = True) -> Any:
    """The queue waits for other writes' texts, and sends them all under one write's name."""
    if service.get_stats()["cache_size"] > CACHED_VECTORS:
        service.clear_cache()
    return await service.embed_with_meta(text, use_cache)


async def _embed_at_once(service: Any, text: str, use_cache: bool = True) -> Any:
    return (await _embed_at_once_with_meta(service, text, use_cache))[0]


def _drop_traces(client: Any) -> None:
    async def drop(*_: Any, **__: Any) -> bool:
        return True

    client._cache.store_pipeline_log = drop


def adapt() -> None:
    names.find("utils.log_setup:")._logging_configured = True  # or it logs memory text into the data folder
    for name, its_stage in {
        "agent.extractor:Extractor.extract": Stage.EXTRACT,
        "agent.reconciler:MemoryReconciler.reconcile": Stage.RECONCILE,
        "agent.reconciler:MemoryReconciler._generate_search_queries": Stage.OTHER,
        "pipelines.system2_agent:run_system2_agent": Stage.DIGEST,
        "pipelines.cross_domain_sweeper:CrossDomainSweeper.sweep": Stage.SWEEP,
    }.items():
        _replace(name, _with(stage, its_stage))
    _replace("agent.reconciler:MemoryReconciler.reconcile", _reporting_fallback)
    _replace("pipelines.system2_agent:prepare_materials", _noting_the_offer)
    if not names.version().startswith("1."):
        _replace("pipelines.system2_agent:fact_has_unreviewed_sources", _digested_once)
    _replace("pipelines.writer:MemoryWriter._collect_existing_tags", _remembering_tags)
    _replace("pipelines.writer:MemoryWriter._get_recent_history", _brief_history)
    _replace("client:HyMemoryClient._parse_input", _without_tool_messages)
    client = names.find("client:HyMemoryClient")
    client._spawn_search_dedup = lambda *_, **__: None
    if os.environ["MEMORY_PIPELINE_TRACE_ENABLED"] == "false":  # which leaves their copy in files on
        client._install_pipeline_observability_hooks = _drop_traces
    service = names.find("core.embed_service:EmbedService")
    service.embed_queued = _embed_at_once
    service.embed_queued_with_meta = _embed_at_once_with_meta
