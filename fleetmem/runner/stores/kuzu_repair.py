"""Copies a graph into one of another width, with its schemas and edges, and with new vectors."""

import json
import re
from pathlib import Path

from ..attempts.effects import SCHEMA
from ..errors import FaultError
from ..repair.rows import Embed
from .chroma_watch import PAGE
from .kuzu_graph import Graph

_VECTORS = ("embedding", "beh_embedding")
_PARCEL = "table.parquet"  # in the working folder, since Cypher takes a path only as a literal


def remove_graph(path: Path) -> None:
    for file in path.parent.glob(f"{path.name}*"):  # a WAL that is left would ruin the next graph
        file.unlink()


def carry_over(old: Graph, new: Graph, dims: int, embed: Embed) -> None:
    """Kuzu cannot change a column's width. Hy-Memory makes its index when it opens the new graph."""
    for table, key in old.keys.items():
        columns = old.columns(table)
        declared = ", ".join(
            f"`{name}` {re.sub(r'[0-9]+]', f'{dims}]', kind)}" for name, kind in columns.items()
        )
        new.rows(f"CREATE NODE TABLE {table}({declared}, PRIMARY KEY ({key}))")
        plain = [f"`{name}`" for name in columns if name not in _VECTORS]
        _copy(old, new, f"(n:{table})", [f"n.{name}" for name in plain], f"{table}({', '.join(plain)})")
        for column in columns.keys() & _VECTORS:
            _embed_column(old, new, table, column, embed)
    for table, source, target in old.edge_tables:
        columns = old.columns(table)
        declared = "".join(f", `{name}` {kind}" for name, kind in columns.items())
        new.rows(f"CREATE REL TABLE {table}(FROM {source} TO {target}{declared})")
        values = [f"a.{old.keys[source]}", f"b.{old.keys[target]}", *(f"r.`{name}`" for name in columns)]
        _copy(old, new, f"(a:{source})-[r:{table}]->(b:{target})", values, table)


def _copy(old: Graph, new: Graph, pattern: str, values: list[str], into: str) -> None:
    count = f"MATCH {pattern} RETURN count(*)"
    if old.rows(count) != [[0]]:
        old.rows(f"COPY (MATCH {pattern} RETURN {', '.join(values)}) TO '{_PARCEL}'")
        new.rows(f"COPY {into} FROM '{_PARCEL}'")
        Path(_PARCEL).unlink()
    if new.rows(count) != old.rows(count):
        raise FaultError(f"the new graph lacks some of {pattern}")


def _embed_column(old: Graph, new: Graph, table: str, column: str, embed: Embed) -> None:
    key, had_one = old.keys[table], f"n.{column} IS NOT NULL"
    if table == "Memory":
        wanted = f"{had_one} OR n.layer = '{SCHEMA}'" if column == "embedding" else had_one
        text_key = "retrieval_text" if column == "embedding" else "beh_abstraction"
        found = old.rows(f"MATCH (n:Memory) WHERE {wanted} RETURN n.node_id, n.content, n.custom_json")
        texts = [
            (node, json.loads(custom or "{}").get(text_key) or content) for node, content, custom in found
        ]
    else:
        texts = old.rows(f"MATCH (n:{table}) WHERE {had_one} RETURN n.{key}, n.name")
    for start in range(0, len(texts), PAGE):
        page = texts[start : start + PAGE]
        for (node, _), vector in zip(page, embed([text for _, text in page]), strict=True):
            new.rows(f"MATCH (n:{table} {{{key}: $node}}) SET n.{column} = $vector", node=node, vector=vector)
