"""Tries the models on the real bank and the real prompt, and stores nothing."""

import json
from datetime import datetime
from typing import Any

from .activity import Activity, current, setting
from .bank import Bank
from .embedding import embed
from .hy_memory import names
from .logs import describe
from .stores import index_sample

_TEXTS_COMPARED = 10


def try_embedder(bank: Bank, request: dict[str, Any]) -> dict[str, Any]:
    """How alike the embedder's vectors of some stored texts are to those in the bank."""
    client, activity = bank.client, Activity(str(request["attempt_id"]), read_only=True)
    try:
        with setting(current, activity):
            stored = index_sample.stored_vectors(bank.collection, _TEXTS_COMPARED)
            client._embed_service.clear_cache()
            fresh = client._loop_thread.run(embed(client._embed_service, list(stored)))
    except Exception as error:  # noqa: BLE001 - the node reports that it could not look
        return {"faults": activity.sentences() or [describe(error)]}
    return {"likenesses": index_sample.likenesses(stored, fresh)}


def try_extraction(bank: Bank, request: dict[str, Any]) -> dict[str, Any]:
    """What the model extracts from a conversation."""
    client, activity = bank.client, Activity(str(request["attempt_id"]), read_only=True)
    extractor = names.find("agent.mem_agent:MemAgent")(client._config).extractor
    today = datetime.now().astimezone().date().isoformat()
    with setting(current, activity):
        result = client._loop_thread.run(extractor.extract(json.dumps(request["turn"]), current_time=today))
    return {"extracted": json.dumps(result.info, ensure_ascii=False), "faults": activity.sentences()}
