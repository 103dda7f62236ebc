"""All that the runner knows of the stores: one interface for vector stores, Chroma behind it, and Kuzu."""

import pkgutil

from .vector_store import VectorStore

# By the name that Hy-Memory's MEMORY_VECTOR_STORE gives each.
VECTOR_STORES = {"chroma": "chroma:ChromaStore"}
DEFAULT_VECTOR_STORE = "chroma"
GRAPH_LIBRARY = "kuzu"


def vector_store_class(name: str = DEFAULT_VECTOR_STORE) -> type[VectorStore]:
    found: type[VectorStore] = pkgutil.resolve_name(f"{__name__}.{VECTOR_STORES[name]}")
    return found
