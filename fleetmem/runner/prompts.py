"""The requests that the installed Hy-Memory would send to extract from conversations. No store is opened."""

import asyncio
import json
import sys
from pathlib import Path
from typing import Any

from .errors import StartError
from .hy_memory.adaptations import adapt
from .hy_memory.names import Name, load, version
from .hy_memory.versions import adapter
from .stores.choice import libraries_of, vector_store_class


class _Asked(BaseException):
    """Carries a request out of the extractor, which catches every Exception."""


class _Recorder:
    async def complete_messages(self, **request: Any) -> None:
        raise _Asked(request)


async def _request_for(conversation: dict[str, Any], config: Any) -> dict[str, Any]:
    content, messages, _ = Name.PARSE_INPUT.find()(conversation["data"])
    if messages:
        turns = [{k: getattr(m, k) for k in adapter().turn_keys if k != "name" or m.name} for m in messages]
        content = json.dumps(turns, ensure_ascii=False)
    extractor = Name.EXTRACTOR.find()(_Recorder(), config)
    try:
        await extractor.extract(content, current_time=conversation.get("memory_at") or "")
    except _Asked as asked:
        omitted = getattr(config, "omit_temperature", False) or config.temperature is None
        request = {"messages": asked.args[0]["messages"]}
        return request if omitted else request | {"temperature": config.temperature}
    sys.exit(f"Hy-Memory {version()} did not ask its model as fleetmem expects. Use 1.2.21 or 2.0.6.")


async def _requests_for(conversations: list[dict[str, Any]]) -> list[dict[str, Any]]:
    config = Name.CONFIG_FROM_ENV.find()().llm
    return [await _request_for(conversation, config) for conversation in conversations]


def main(result_file: str) -> None:
    """Conversations come on stdin. The result goes to a file, because Hy-Memory may log to stdout."""
    try:
        load(vector_store_class(None), libraries_of(None))
        adapt()
        requests = asyncio.run(_requests_for(json.load(sys.stdin)))
    except StartError as error:
        sys.exit(str(error))
    Path(result_file).write_text(json.dumps({"version": version(), "requests": requests}))
