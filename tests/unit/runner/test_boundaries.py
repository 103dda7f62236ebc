"""Hy-Memory's private names stay in the checked lists, and what is Chroma's or Kuzu's stays in stores/."""

import ast
import re
from pathlib import Path

import pytest

import fleetmem.runner
from fleetmem.runner.stores.chroma import ChromaCollection, ChromaStore, chroma_filter
from fleetmem.runner.stores.vector_store import Between, OneOf, VectorCollection, VectorStore

ROOT = Path(fleetmem.runner.__file__).parent
NOT_OF_HY_MEMORY = {"os._exit", "log._path", "cls._read"}


@pytest.fixture(scope="module")
def syntax():
    """Every node of the runner's syntax, by file."""
    return {str(p.relative_to(ROOT)): list(ast.walk(ast.parse(p.read_bytes()))) for p in ROOT.rglob("*.py")}


def imported(node):
    if isinstance(node, ast.ImportFrom) and not node.level:
        return {node.module.partition(".")[0]}
    return {alias.name.partition(".")[0] for alias in node.names} if isinstance(node, ast.Import) else set()


def text_of(node):
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def is_private(name):
    return bool(re.match(r"_[a-z]", name))


def reaches_into_hy_memory(node):
    if isinstance(node, ast.Attribute) and is_private(node.attr):
        return ast.unparse(node.value) != "self" and ast.unparse(node) not in NOT_OF_HY_MEMORY
    if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("getattr", "setattr", "hasattr"):
        return is_private(text_of(node.args[1]))
    return "hy_memory" in imported(node) or getattr(node, "id", "") in ("_resolve", "_attribute")


def knows_a_store(node):
    syntax = r"\$(and|or|eq|ne|in|gte?|lte?)$|MATCH \("
    return bool(
        imported(node) & {"chromadb", "faiss", "kuzu", "qdrant_client"} or re.match(syntax, text_of(node))
    )


def files_with(syntax, test):
    return {file for file, nodes in syntax.items() if any(map(test, nodes))}


def test_a_private_name_of_hy_memory_is_reached_only_through_the_checked_lists(syntax):
    assert files_with(syntax, reaches_into_hy_memory) == {"hy_memory/names.py"}


@pytest.mark.parametrize(
    "use",
    [
        "client._loop_thread",
        "self._client._cache",
        "getattr(client, '_cache')",
        "from hy_memory.core import x",
    ],
)
def test_a_use_that_is_not_listed_would_be_found(use):
    assert any(map(reaches_into_hy_memory, ast.walk(ast.parse(use))))


def test_only_the_stores_import_a_store_or_speak_its_language(syntax):
    assert {Path(file).parts[0] for file in files_with(syntax, knows_a_store)} == {"stores"}


def test_a_store_loads_without_its_library_and_has_the_whole_interface():
    for interface, made in ((VectorStore, ChromaStore), (VectorCollection, ChromaCollection)):
        asked = {name for name in (*vars(interface), *interface.__annotations__) if name[0] != "_"}
        assert asked - set(vars(made)) <= {"pages"}


def test_conditions_are_put_as_chroma_wants_them():
    assert chroma_filter(None) is None
    assert chroma_filter({"user_id": OneOf(["sam"])}) == {"user_id": {"$in": ["sam"]}}
    assert chroma_filter({"memory_at": Between(1, 5), "status": "active"}) == {
        "$and": [{"memory_at": {"$gt": 1}}, {"memory_at": {"$lte": 5}}, {"status": "active"}]
    }
