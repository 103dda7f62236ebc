import pytest

from fleetmem.audit.verdicts import check_survey
from tests.support.surveys import DAY, NOW, collection, holding, namespace, profile, survey

IDS = {"user_id": "sam", "agent_id": "hermes"}
WAITING = holding(namespace(memories=20, undigested=6))
NO_MODELS = dict.fromkeys(("MEMORY_LLM_MODEL", "MEMORY_EMBEDDER_MODEL"))
NO_URLS = dict.fromkeys(("MEMORY_LLM_BASE_URL", "MEMORY_EMBEDDER_BASE_URL"))
OLD_COLLECTION = collection(namespace(), name="agent_memories_64", dims=64)
PRO = {"graph_open": False, "graph_dims": None}


def digested(days_ago, failed=False):
    return {"digests": [IDS | {"at": NOW - days_ago * DAY, "failed": failed}]}


def lost(kind, days_ago):
    return {"writes": 9, "losses": [IDS | {"kind": kind, "at": NOW - days_ago * DAY}]}


CASES = {
    "a healthy sidecar passes": ({"profiles": [profile()]}, {}),
    "the log outranks the environment": (
        {"env": {"HY_MEMORY_MODE": "ultra"}, "log": {"mode": "pro"}, **PRO},
        {"mode": "fail"},
    ),
    "a profile of another sidecar has no say": ({"profiles": [profile(mode="pro", port=1)]}, {}),
    "a bank with a graph has lost its mode": (
        {"env": {"MEMORY_MODE": None}, "has_graph_file": True, **PRO},
        {"mode": "warn"},
    ),
    "an empty key is a missing key": (
        {"withheld": {"MEMORY_LLM_API_KEY": 0, "OPENAI_API_KEY": 1}},
        {"secrets": "fail"},
    ),
    "OpenAI's defaults may be meant": ({"env": NO_MODELS | NO_URLS}, {"llm": "warn", "embedder": "warn"}),
    "what a launcher may have set is unknown": (
        {
            "env": NO_MODELS,
            "withheld": {},
            "is_stock_server": False,
            "log": {"collection": "agent_memories_256"},
        },
        dict.fromkeys(("secrets", "llm", "embedder"), "unknown"),
    ),
    "the inside of another store is unknown": (
        {"env": {"MEMORY_VECTOR_STORE": "tencent"}, "census": {}},
        dict.fromkeys(("dims", "collection", "namespace", "isolation", "digest"), "unknown"),
    ),
    "the inside of Neo4j is unknown": (
        {"env": {"MEMORY_GRAPH_PROVIDER": "neo4j"}, **PRO},
        {"dims": "unknown", "graph": "unknown"},
    ),
    "without a pipeline log nothing is known of writes": (
        {"pipeline": {"error": "off"}, "census": WAITING},
        dict.fromkeys(("token_cap", "journal", "digest"), "unknown"),
    ),
    "an embedder of another width fails": (
        {"pipeline": {"embedded_dims": 1024, "embedded_at": NOW}},
        {"dims": "fail"},
    ),
    "an embedder from before this start does not": ({"pipeline": {"embedded_dims": 8, "embedded_at": 1}}, {}),
    "a collection that was copied over only warns": (
        {"census": {"collections": [collection(namespace()), OLD_COLLECTION]}},
        {"collection": "warn"},
    ),
    "default_agent is fine where a profile looks there": (
        {
            "census": holding(namespace(agent_id="default_agent")),
            "profiles": [profile(agent_id="default_agent")],
        },
        {},
    ),
    "a shared user id warns": ({"profiles": [profile(agent_id="ops")]}, {"isolation": "warn"}),
    "a cloned profile fails": ({"profiles": [profile(), profile("clone")]}, {"isolation": "fail"}),
    "a multiplexing gateway fails": (
        {"profiles": [profile(multiplexes=True), profile("other", user_id="kim")]},
        {"isolation": "fail"},
    ),
    "a profile without its plugin fails": ({"profiles": [profile(has_plugin=False)]}, {"profile": "fail"}),
    "facts that fit no cluster may wait": ({"census": WAITING, "pipeline": digested(1)}, {}),
    "digests that have ceased fail": ({"census": WAITING, "pipeline": digested(3)}, {"digest": "fail"}),
    "a failed digest fails": ({"census": WAITING, "pipeline": digested(1, failed=True)}, {"digest": "fail"}),
    "an old loss only warns": ({"pipeline": lost("capped", 3)}, {"token_cap": "warn"}),
    "a failed write fails": ({"pipeline": lost("failed", 1)}, {"journal": "fail"}),
    "a port open to the network warns": ({"address": "0.0.0.0"}, {"listener": "warn"}),
    "an untested version warns": ({"version": "2.0.13"}, {"version": "warn"}),
    "one that does not listen is only that": ({"address": None, "silence": "starting"}, {"sidecar": "fail"}),
}


@pytest.mark.parametrize(("changes", "expected"), CASES.values(), ids=CASES)
def test_verdicts(changes, expected):
    troubles = [check for check in check_survey(survey(**changes), "atlas", None) if check.status != "pass"]
    assert {check.check: check.status for check in troubles} == expected
    assert all(check.evidence and (check.fix or check.status == "unknown") for check in troubles)


def test_a_namespace_that_no_agent_of_the_inventory_has_warns():
    checks = check_survey(survey(), "atlas", 19527, agents=frozenset({("sam-ops", "ops")}))
    assert [(check.check, check.status) for check in checks if check.status != "pass"] == [
        ("namespace", "warn")
    ]
