"""What became of writes and digests, from the pipeline log in cache.db. No text of a memory is taken."""

import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from fleetmem.host.sqlite_files import open_database

_MOST_ROWS = 50_000  # A write makes about ten.
_STEPS = """
SELECT request_id, step, user_id, agent_id, event_at_ms / 1000.0, completion_tokens, response = '',
       json_type(j, '$.error') = 'text', json_extract(j, '$.error') = 'EMPTY_RESPONSE',
       json_type(j, '$.fallback') IS NOT NULL, json_extract(j, '$.success'),
       coalesce(json_array_length(j, '$.memory'), json_extract(j, '$.tool_calls_count'),
                CASE WHEN j = '{}' OR json_type(j, '$.intentions') IS NOT NULL THEN 0 END),
       json_extract(j, '$.dims')
FROM (SELECT *, CASE WHEN json_valid(parsed) THEN parsed ELSE '{}' END AS j FROM pipeline_logs_v2
      WHERE id > (SELECT max(id) FROM pipeline_logs_v2) - ?
        AND step IN ('S1_EMBED', 'S1_L1_UPSERT', 'EXTRACT', 'RECONCILE', 'S1_AGENT_FAILED',
                     'SYSTEM2_PREPROCESS', 'SYSTEM2_AGENT'))
ORDER BY id
"""


class PipelineStep(NamedTuple):
    request: str
    name: str
    user_id: str
    agent_id: str
    at: float
    tokens: int = 0
    silent: bool = False
    has_error: bool = False
    empty_error: bool = False
    fell_back: bool = False
    success: bool | None = None
    # Facts extracted, or a digest's operations. None for an answer of another shape.
    items: int | None = None
    dims: int | None = None


def read_pipeline(file: Path, extract_cap: int, reconcile_cap: int | None) -> dict[str, Any]:
    try:
        with closing(open_database(file, timeout=10)) as db:
            rows = db.execute(_STEPS, (_MOST_ROWS,)).fetchall()
    except sqlite3.Error as error:
        return {"error": f"cannot read {file}: {error}"}
    return summarise([PipelineStep(*row) for row in rows], extract_cap, reconcile_cap)


def summarise(steps: list[PipelineStep], extract_cap: int, reconcile_cap: int | None) -> dict[str, Any]:
    """`reconcile_cap` is None where Hy-Memory's own formula holds."""
    writes: dict[str, list[PipelineStep]] = {}
    for step in steps:
        if not step.name.startswith("SYSTEM2"):
            writes.setdefault(step.request, []).append(step)
    losses = [
        {"kind": kind, "at": write[-1].at, "user_id": write[0].user_id, "agent_id": write[0].agent_id}
        for write in writes.values()
        if (kind := _loss(write, extract_cap, reconcile_cap))
    ]
    embedded = next((step for step in reversed(steps) if step.name == "S1_EMBED" and step.dims), None)
    return {
        "since": steps[0].at if steps else None,
        "writes": len(writes),
        "losses": losses,
        "digests": _last_digests(steps),
        "embedded_dims": embedded and embedded.dims,
        "embedded_at": embedded and embedded.at,
    }


def _loss(write: list[PipelineStep], extract_cap: int, reconcile_cap: int | None) -> str | None:
    facts = max((step.items or 0 for step in write if step.name == "EXTRACT"), default=0)
    caps = {"EXTRACT": extract_cap, "RECONCILE": reconcile_cap or min(max(300 * facts + 500, 2000), 8000)}
    # After a fallback 2.0.6 has stored every fact as it came.
    calls = [step for step in write if step.name in caps and not step.fell_back]
    for call in calls:
        said_nothing = call.empty_error or (call.silent and not call.has_error)
        if said_nothing or 0 <= caps[call.name] - call.tokens <= 1:  # Some gateways stop one token short.
            return "capped"
    wrong_shape = any(call.name == "EXTRACT" and call.items is None for call in calls)
    failed = any(step.name == "S1_AGENT_FAILED" or (step.has_error and not step.fell_back) for step in write)
    return "failed" if failed or wrong_shape else None


def _last_digests(steps: Iterable[PipelineStep]) -> list[dict[str, Any]]:
    last: dict[tuple[str, str], dict[str, Any]] = {}
    for step in steps:
        if step.name.startswith("SYSTEM2"):
            said_nothing = step.name == "SYSTEM2_AGENT" and step.silent and not step.items
            last[step.user_id, step.agent_id] = {
                "user_id": step.user_id,
                "agent_id": step.agent_id,
                "at": step.at,
                "failed": bool(step.success == 0 or said_nothing),
            }
    return list(last.values())
