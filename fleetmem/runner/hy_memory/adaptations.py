"""The changes that the runner makes to Hy-Memory's own classes, in every version."""

import asyncio
import functools
import os
from collections.abc import Awaitable, Callable
from typing import Any

from ..activity import FaultSource, Stage, current, note_fault, setting, stage
from ..stores.vector_store import among, without_vectors
from .client import trim_cache
from .names import ClientName, Name, NameOf2
from .versions import adapter

Coroutine = Callable[..., Awaitable[Any]]

_LONGEST_HISTORY = 12_000  # characters
_MEANT_AS_ALL = 10_000  # the limit with which Hy-Memory's `list` asks for schemas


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
        activity = current.get()
        with setting(among, activity and activity.portion):
            materials = await original(*args, **kwargs)
        # Kuzu lists them in no fixed order, and the answer to a prompt that differs is paid for again.
        if tags := materials.get("existing_tags"):
            materials["existing_tags"] = sorted(tags)
        if activity and activity.offered is None:
            activity.offered = materials["stats"]
        return materials

    return prepare_materials


def show_tags_from(tags_of: Callable[[str, str], list[str]]) -> None:
    async def collect(_: Any, __: Any, user_id: str, agent_id: str) -> list[str]:
        return await asyncio.to_thread(tags_of, user_id, agent_id)

    Name.EXISTING_TAGS.set(collect)


def _brief_history(original: Coroutine) -> Coroutine:
    """Users' messages are shown whole. One that nearly filled the model's context would fail every later write."""

    async def history(*args: Any, **kwargs: Any) -> str:
        with setting(without_vectors, True):
            text: str = await original(*args, **kwargs)
        return text if len(text) <= _LONGEST_HISTORY else f"...{text[-_LONGEST_HISTORY:]}"

    return history


def _uncut(original: Coroutine) -> Coroutine:
    async def get_all_nodes(*args: Any, **kwargs: Any) -> Any:
        if kwargs.get("limit") == _MEANT_AS_ALL:
            kwargs["limit"] = 2**31
        return await original(*args, **kwargs)

    return get_all_nodes


def _without_tool_messages(original: Any) -> Any:
    """With the coding store off, Hy-Memory no longer takes tool traffic out of a conversation."""
    has_any, strip = Name.HAS_TOOL_MESSAGE.find(), Name.STRIP_TOOL_MESSAGES.find()

    def parse_input(data: Any) -> Any:
        content, messages, kind = original(data)
        return content, strip(messages) if has_any(messages) else messages, kind

    return staticmethod(parse_input)


async def _embed_at_once_with_meta(service: Any, text: str, use_cache: bool = True) -> Any:
    """The queue waits for other writes' texts, and sends them all under one write's name."""
    trim_cache(service)
    return await service.embed_with_meta(text, use_cache)


async def _embed_at_once(service: Any, text: str, use_cache: bool = True) -> Any:
    return (await _embed_at_once_with_meta(service, text, use_cache))[0]


def _drop_traces(client: Any) -> None:
    async def drop(*_: Any, **__: Any) -> bool:
        return True

    ClientName.CACHE.of(client).store_pipeline_log = drop


def adapt() -> None:
    Name.LOGGING_CONFIGURED.set(True)  # or it logs memory text into the data folder
    if not os.environ.get("MEMORY_LOG_LEVEL"):  # it complains of every fact that resembles no other
        Name.RECONCILE_LOGGER.find().disabled = True
    for name, its_stage in {
        Name.EXTRACT: Stage.EXTRACT,
        Name.RECONCILE: Stage.RECONCILE,
        Name.SEARCH_QUERIES: Stage.OTHER,
        Name.RUN_DIGEST_AGENT: Stage.DIGEST,
        Name.SWEEP: Stage.SWEEP,
    }.items():
        name.wrap(_with(stage, its_stage))
    Name.RECONCILE.wrap(_reporting_fallback)
    Name.PREPARE_MATERIALS.wrap(_noting_the_offer)
    Name.RECENT_HISTORY.wrap(_brief_history)
    Name.GRAPH_NODES.wrap(_uncut)
    Name.PARSE_INPUT.wrap(_without_tool_messages)
    Name.SPAWN_SEARCH_DEDUP.set(lambda *_, **__: None)
    if os.environ["MEMORY_PIPELINE_TRACE_ENABLED"] == "false":  # which leaves their copy in files on
        Name.INSTALL_TRACES.set(_drop_traces)
    Name.EMBED_QUEUED.set(_embed_at_once)
    NameOf2.EMBED_QUEUED_WITH_META.set(_embed_at_once_with_meta)  # 1.x does not call it
    adapter().adapt()
