"""Hy-Memory 1.2.21 stores into FAISS, and answers every search with an empty list."""

import json

import pytest

from tests.support.stock import StockSidecar
from tests.support.tools import hy_python
from tests.system.test_audit import fleetmem


@pytest.mark.parametrize(
    ("version", "status"), [("1.2.21", "fail"), pytest.param("2.0.6", "pass", marks=pytest.mark.long)]
)
def test_audit_fails_exactly_where_a_stored_fact_is_not_found(gateway, tmp_path, version, status):
    sidecar = StockSidecar(version, tmp_path, gateway.url, {"MEMORY_VECTOR_STORE": "faiss"})
    sidecar.python = hy_python(version, with_stores=True)
    with sidecar:
        assert sidecar.add("The boat is blue.")["success"]
        found = sidecar.search("The boat is blue.")["memories"]["normal"]
        done = fleetmem(sidecar, "audit", "--port", str(sidecar.port), "--json")
    [index] = [check for check in json.loads(done.stdout)["checks"] if check["check"] == "index"]
    assert (bool(found), index["status"]) == (status == "pass", status)
    if status == "fail":
        assert (
            done.returncode == 1 and "vector search failed" in index["evidence"] and "FAISS" in index["fix"]
        )
    else:
        assert index["actual"] == "no failure in 1 search"
