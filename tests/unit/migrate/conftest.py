import json
from datetime import UTC
from types import SimpleNamespace

import pytest

from fleetmem.migrate.selection import Filter
from fleetmem.migrate.sources.rows import Reading, Reason
from fleetmem.migrate.sources.source import read_source
from fleetmem.migrate.spool import Spool

NOW = 1_800_000_000.0


@pytest.fixture
def imported(tmp_path):
    """What a source would send, with its bad rows and the warnings. Content that is not text is saved as JSON."""

    def read(content, kind, **wanted):
        (path := tmp_path / "source").write_text(content if isinstance(content, str) else json.dumps(content))
        spool, warnings = Spool(), []
        spool.add(
            read_source(str(path), kind, Reading(NOW, UTC, warn=warnings.append)), Filter(**wanted), NOW
        )
        spool.sift()
        memories = [memory for page in spool.to_send() for memory in page]
        bad = [(remark.place, remark.detail) for remark in spool.remarks([Reason.BAD_ROW])]
        spool.close()
        texts = [memory.content for memory in memories]
        return SimpleNamespace(memories=memories, texts=texts, bad=bad, warnings=warnings)

    return read
