"""The Kuzu graph: opened before Hy-Memory can touch it, and asked what is really in it."""

import functools
import os
import re
import signal
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import kuzu

from ..channel import die_with_parent
from ..errors import StartCheck, StartError
from ..logs import describe
from ..rows import SCHEMA, Row, Schema
from .cypher import EdgeTable
from .kuzu_connections import renew_connections

BEGIN = b"\x01"  # the record that opens a transaction
PIECE = 4096  # Kuzu writes a transaction in pieces of this size, and the kernel a file
CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)


def is_torn_transaction(wal: bytes, start: int) -> bool:
    """Whether the rest of the WAL is what a kill or a power cut leaves: an unfinished transaction."""
    return wal.startswith(BEGIN, start) and 0 in ((len(wal) - start) % PIECE, len(wal) % PIECE)


def _exit_code_of(action: Callable[[], object]) -> int:
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        die_with_parent()
        _unclosed = action()  # closing the graph would fold in whatever was replayed
        os._exit(0)
    finally:
        os._exit(1)


def is_garbled(graph_path: Path, open_graph: Callable[[], object]) -> bool:
    """Tries the WAL that a killed runner left in a child process, and leaves a garbled one as it was found.

    On a garbled one, Kuzu crashes or silently cuts it off.
    """
    wal = Path(f"{graph_path}.wal")
    if not wal.exists() or not (found := wal.read_bytes()):
        return False
    in_checkpoint = Path(f"{graph_path}.shadow").exists()  # Kuzu finishes it, and drops the WAL rightly
    if code := _exit_code_of(open_graph):
        return -code in CRASHES  # any other failure shows again, with its reason, in the real opening
    replayed = wal.stat().st_size if wal.exists() else 0
    if replayed >= len(found) or in_checkpoint or is_torn_transaction(found, replayed):
        return False
    with wal.open("ab") as file:
        file.write(found[replayed:])
        file.flush()
        os.fsync(file.fileno())
    return True


# Kuzu would reserve 8 TB of address space, more than many ARM kernels give a process.
LARGEST_GRAPH = 1 << 37

_Database = kuzu.Database


def edge_tables_of(connection: Any) -> list[EdgeTable]:
    return [
        (name, source, target)
        for [name] in connection.execute("CALL show_tables() WHERE type = 'REL' RETURN name").get_all()
        for source, target, *_ in connection.execute(f"CALL show_connection('{name}') RETURN *").get_all()
    ]


def _damaged(what: str) -> StartError:
    advice = "The files are kept. Restore the bank from a snapshot, or rebuild the graph."
    return StartError(StartCheck.GRAPH, f"{what}. {advice}")


class Graph:
    def __init__(self, path: Path) -> None:
        renew_connections()
        open_database = functools.partial(_Database, str(path), max_db_size=LARGEST_GRAPH)
        if is_garbled(path, open_database):
            raise _damaged(f"the graph's WAL, {path}.wal, is garbled")
        try:
            self._database = open_database()
            self._connection = kuzu.Connection(self._database)
        except Exception as error:
            if "set lock" in str(error):
                raise StartError(StartCheck.SIDECAR, f"another process holds the lock on {path}") from error
            raise _damaged(f"the graph {path} or its WAL is damaged ({describe(error)})") from error
        self.problem: str | None = None

    def lend(self) -> None:
        """Hy-Memory gives Kuzu five seconds to open, and replaying a WAL can take longer."""
        library: Any = kuzu
        library.Database = lambda *_, **__: self._database

    def rows(self, statement: str, **parameters: Any) -> list[Any]:
        return list(self.each_row(statement, **parameters))

    def each_row(self, statement: str, **parameters: Any) -> Iterator[Any]:
        result: Any = self._connection.execute(statement, parameters)
        try:
            yield from result
        finally:
            result.close()

    def columns(self, table: str) -> dict[str, str]:
        if [table] not in self.rows("CALL show_tables() RETURN name"):
            return {}
        return dict(self.rows(f"CALL table_info('{table}') RETURN name, type"))

    @functools.cached_property
    def keys(self) -> dict[str, str]:
        """The primary key of each node table."""
        tables = self.rows("CALL show_tables() WHERE type = 'NODE' RETURN name")
        return {
            table: self.rows(f"CALL table_info('{table}') WHERE `primary key` RETURN name")[0][0]
            for [table] in tables
        }

    @functools.cached_property
    def edge_tables(self) -> list[EdgeTable]:
        return edge_tables_of(self._connection)

    def dims(self) -> int | None:
        width = re.search(r"\[(\d+)\]", self.columns("Memory").get("embedding", ""))
        return int(width[1]) if width else None

    def require_columns(self, kinds: Mapping[tuple[str, str], str], migrate: bool) -> None:
        for (table, column), kind in kinds.items():
            if (columns := self.columns(table)) and column not in columns:
                if migrate:
                    self.rows(f"ALTER TABLE {table} ADD {column} {kind}")
                else:
                    self.problem = f"the graph was made by Hy-Memory 1.x and lacks {table}.{column}"

    def schema_counts(self) -> list[dict[str, Any]]:
        counted = self.rows(
            "MATCH (m:Memory) WHERE m.layer = $layer AND m.status = 'active' "
            "RETURN m.user_id, m.agent_id, count(*)",
            layer=SCHEMA,
        )
        return [{"user_id": user, "agent_id": agent, "schemas": n} for user, agent, n in sorted(counted)]

    def schemas(self, user_id: str) -> dict[str, Schema]:
        mine = "MATCH (m:Memory) WHERE m.user_id = $user AND m.layer = $layer"
        scope = {"user": user_id, "layer": SCHEMA}
        linked = self.rows(
            f"{mine} MATCH (m)-[r:DERIVED_FROM|RELATED_TO]->() RETURN m.node_id, count(*)", **scope
        )
        edges = dict(linked)
        found = self.rows(f"{mine} RETURN m.node_id, m.content, m.status, m.embedding IS NOT NULL", **scope)
        return {key: Schema(text, status, seen, edges.get(key, 0)) for key, text, status, seen in found}

    def schema_ids(self, user_id: str | None = None) -> list[str]:
        found = self.rows("MATCH (m:Memory) WHERE m.layer = $layer RETURN m.node_id, m.user_id", layer=SCHEMA)
        return [key for key, owner in found if user_id in (None, owner)]

    def fact_statuses(self) -> dict[str, str]:
        return dict(self.rows(f"MATCH (m:Memory) WHERE m.layer <> '{SCHEMA}' RETURN m.node_id, m.status"))

    def set_status(self, node_id: str, status: str) -> None:
        self.rows("MATCH (m:Memory {node_id: $id}) SET m.status = $status", id=node_id, status=status)

    def memory(self, node_id: str) -> Row | None:
        names = ("node_id", "user_id", "agent_id", "content", "layer")
        returned = ", ".join(f"m.{name}" for name in names)
        found = self.rows(f"MATCH (m:Memory {{node_id: $id}}) RETURN {returned}", id=node_id)
        return dict(zip(names, found[0], strict=True)) if found else None

    def close(self) -> None:
        """Folds the WAL in, which 1.x's own close does not."""
        self._connection.close()
        self._database.close()
