"""Fills the bank of `window`. It runs as a script in Hy-Memory's environment, under a stock sidecar's settings.

The stock SDK stores every fact, with its history, traces and graph. Two steps that store nothing are cut short, since
they took most of the time: vectors are made in this process, and searches, which would find nothing alike, are skipped.
"""

import json
import os
import sys


def fill(batches):
    from chromadb.api.models.Collection import Collection
    from hy_memory import __version__, server
    from hy_memory.core.embed_service import EmbedService

    from fleetmem.demo.embedding import embed

    async def embed_here(_, texts):
        model, dims = os.environ["MEMORY_EMBEDDER_MODEL"], int(os.environ["MEMORY_EMBEDDING_DIMS"])
        vectors = [embed(text, dims, model) for text in texts]
        return vectors if __version__.startswith("1.") else (vectors, {})

    def find_nothing(_, query_embeddings, include=(), **__):
        return {part: [[] for _ in query_embeddings] for part in ("ids", "distances", *include)}

    EmbedService._embed_openai, Collection.query = embed_here, find_nothing
    client = server._get_client()
    for batch in batches:
        assert client.add_extracted(**batch)["success"]
    assert client._vector_store._collection.count() == sum(len(batch["contents"]) for batch in batches)
    client.close()


if __name__ == "__main__":
    with open(sys.argv[1]) as file:
        fill(json.load(file))
