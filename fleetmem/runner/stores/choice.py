"""Which vector store a bank is in."""

from pathlib import Path

from ..settings import StoreSettings
from .chroma import ChromaStore
from .mirrored.index import INDEXES
from .mirrored.store import MirroredStore
from .vector_store import VectorStore


def vector_store_class(store: StoreSettings | None) -> type[VectorStore]:
    return MirroredStore if store else ChromaStore


def class_found_in(stores: Path) -> type[VectorStore] | None:
    """Whatever the settings say."""
    return next((each for each in (MirroredStore, ChromaStore) if each.holds(stores)), None)


def libraries_of(store: StoreSettings | None) -> list[str]:
    return ["chromadb", *([INDEXES[store.kind][1]] if store else [])]
