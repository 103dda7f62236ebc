"""Repairs to the graph: copy it into one of another width with new vectors, or move its namespaces."""

import re
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path

from ..errors import FaultError
from ..rows import SCHEMA, Embed
from .kuzu_effects import VECTORS, memory_text
from .kuzu_graph import Graph
from .vector_store import PAGE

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
        plain = [f"`{name}`" for name in columns if name not in VECTORS]
        _copy(old, new, f"(n:{table})", [f"n.{name}" for name in plain], f"{table}({', '.join(plain)})")
        for column in columns.keys() & VECTORS:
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
        found = old.rows(f"MATCH (n:Memory) WHERE {wanted} RETURN n.node_id, n.content, n.custom_json")
        texts = [(node, memory_text(column, content, custom)) for node, content, custom in found]
    else:
        texts = old.rows(f"MATCH (n:{table}) WHERE {had_one} RETURN n.{key}, n.name")
    for start in range(0, len(texts), PAGE):
        page = texts[start : start + PAGE]
        for (node, _), vector in zip(page, embed([text for _, text in page]), strict=True):
            new.rows(f"MATCH (n:{table} {{{key}: $node}}) SET n.{column} = $vector", node=node, vector=vector)


def rewrite_texts(graph: Graph, rewritten: Callable[[str, str], str]) -> None:
    """`rewritten` is given each column's name and each of its values. The old ones stay in the file's bytes."""
    patterns = {table: f"(x:{table})" for table in graph.keys}
    patterns |= {
        table: f"(:{source})-[x:{table}]->(:{target})" for table, source, target in graph.edge_tables
    }
    for table, pattern in patterns.items():
        for column in (name for name, kind in graph.columns(table).items() if kind == "STRING"):
            for [old] in graph.rows(f"MATCH {pattern} RETURN DISTINCT x.`{column}`"):
                if old and (new := rewritten(column, old)) != old:
                    graph.rows(
                        f"MATCH {pattern} WHERE x.`{column}` = $old SET x.`{column}` = $new", old=old, new=new
                    )


def move_graph(graph: Graph, moves: Mapping[tuple[str, str], tuple[str, str]]) -> None:
    if "Memory" not in graph.keys:
        return
    for (user, agent), (new_user, new_agent) in moves.items():
        old, new = f"{user}::{agent}", f"{new_user}::{new_agent}"
        for table in [table for table in graph.keys if "isolation_key" in graph.columns(table)]:
            owned = "user_id" in graph.columns(table)
            if owned:
                mine, scope = "n.user_id = $user AND n.agent_id = $agent", {"user": user, "agent": agent}
            else:
                mine = "n.isolation_key IN [$bare, $whole]"
                scope = {"bare": old, "whole": f"{old}::default_session"}
            owner = {"user_id": new_user, "agent_id": new_agent} if owned else {}
            found = graph.rows(f"MATCH (n:{table}) WHERE {mine} RETURN DISTINCT n.isolation_key", **scope)
            for [key] in found:
                _refile(graph, table, key, {"isolation_key": new + key.removeprefix(old), **owner})
    for table, source, target in graph.edge_tables:
        if source == target == "Memory":  # such an edge would lead one user's search to another's facts
            graph.rows(f"MATCH (a:Memory)-[r:{table}]->(b:Memory) WHERE a.user_id <> b.user_id DELETE r")


def topic_id(isolation_key: str, name: str) -> str:
    return f"topic_{uuid.uuid5(uuid.NAMESPACE_URL, f'{isolation_key}:{name}').hex[:12]}"


def _refile(graph: Graph, table: str, isolation_key: str, values: dict[str, str]) -> None:
    match = f"MATCH (n:{table}) WHERE n.isolation_key = $old"
    if table not in ("User", "Topic"):
        graph.rows(f"{match} SET {', '.join(f'n.{k} = ${k}' for k in values)}", old=isolation_key, **values)
        return
    # The primary keys of these come from the namespace, and Kuzu cannot change one.
    key = graph.keys[table]
    for [node] in graph.rows(f"{match} RETURN n", old=isolation_key):
        heir = {name: value for name, value in node.items() if value is not None and name[0] != "_"} | values
        if table == "Topic":
            heir[key] = topic_id(heir["isolation_key"], heir["name"])
        if not graph.rows(f"MATCH (n:{table} {{{key}: $id}}) RETURN n.{key}", id=heir[key]):
            graph.rows(f"CREATE (:{table} {{{', '.join(f'{name}: ${name}' for name in heir)}}})", **heir)
        old, new = (f"({name}:{table} {{{key}: ${name}}})" for name in ("old", "new"))
        for edges, source, target in graph.edge_tables:
            if table in (source, target):
                kept = ", ".join(f"{name}: r.{name}" for name in graph.columns(edges))
                left, right = ("-", "->") if source == table else ("<-", "-")
                graph.rows(
                    f"MATCH {old}{left}[r:{edges}]{right}(other), {new} "
                    f"CREATE (new){left}[:{edges} {{{kept}}}]{right}(other)",
                    old=node[key],
                    new=heir[key],
                )
        graph.rows(f"MATCH {old} DETACH DELETE old", old=node[key])
