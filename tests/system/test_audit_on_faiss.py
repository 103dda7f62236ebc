"""Hy-Memory 1.2.21 stores into FAISS, and answers every search with an empty list."""

import json
import sys

import pytest
from uv import find_uv_bin

from tests.support.stock import StockSidecar
from tests.support.tools import built_once, run_installer
from tests.system.test_audit import fleetmem

FAISS = "1.16.1"


def faiss_folder():
    def build(folder):
        install = (find_uv_bin(), "pip", "install", "-p", sys.executable, "--no-deps", "--target", folder)
        run_installer("FAISS", *install, f"faiss-cpu=={FAISS}")

    return built_once(f"faiss-{FAISS}", build)


@pytest.mark.parametrize(
    ("version", "status"), [("1.2.21", "fail"), pytest.param("2.0.6", "pass", marks=pytest.mark.long)]
)
def test_audit_fails_exactly_where_a_stored_fact_is_not_found(gateway, tmp_path, version, status):
    sidecar = StockSidecar(version, tmp_path, gateway.url, {"MEMORY_VECTOR_STORE": "faiss"})
    sidecar.env["PYTHONPATH"] += f":{faiss_folder()}"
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
