"""A stock sidecar answers a failed search with an empty list, and only its log tells the two apart."""

import time

import pytest

from fleetmem.audit.verdicts import check_survey
from fleetmem.host.audit.log import read_log
from tests.support.surveys import NOW, survey

FAILURES = {
    "v": "[ERROR] [{id}] hy_memory.pipelines.reader_legacy: Legacy Read: vector search failed: no such key",
    "s": "[WARNING] [{id}] hy_memory.pipelines.reader_base: [hybrid_v2] VDB semantic search failed: gone",
    "r": "[ERROR] [{id}] hy_memory.pipelines.reader_base: HybridV2ReadPipeline.read failed: refused",
    "q": "[INFO] [{id}] hy_memory.client: [search] query='why has vector search failed'",
}


def log_of(searches):
    """A letter for each search: one of FAILURES, or the number of its results."""
    stamp = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(NOW - 60))
    lines = []
    for number, kind in enumerate(searches):
        lines += [FAILURES[kind].format(id=number)] if kind in FAILURES else []
        lines += [
            f"[INFO] [{number}] hy_memory.client: [search] done: {kind if kind.isdigit() else 0} results"
        ]
    return "".join(f"{stamp} {line}\n" for line in lines)


def index(log, **changes):
    [check] = [c for c in check_survey(survey(log=log, **changes), "atlas", None) if c.check == "index"]
    return check


@pytest.mark.parametrize(
    ("searches", "status"),
    [
        ("", "pass"),
        ("30q", "pass"),
        ("vvv", "fail"),
        ("3s", "fail"),
        ("3r", "fail"),
        ("v3", "warn"),
        ("3" + "0" * 20, "warn"),
    ],
)
def test_the_searches_in_the_log_decide(tmp_path, searches, status):
    (file := tmp_path / "hy_memory.log").write_text(log_of(searches))
    assert index(read_log(file, NOW - 3600)).status == status


def test_failures_still_count_after_midnight_but_not_after_a_restart(tmp_path):
    (tmp_path / "hy_memory.log.2027-01-14").write_text(log_of("vv"))
    assert "the last 2 searches failed" in index(read_log(tmp_path / "hy_memory.log", NOW - 3600)).actual
    assert index(read_log(tmp_path / "hy_memory.log", NOW)).status == "pass"


def test_1_2_21_on_faiss_fails_before_anyone_has_searched():
    assert index({"vector_store": "faiss"}).status == "fail"


def test_without_a_log_nothing_is_known_of_searches():
    assert index({"is_open": False}).status == "unknown"
