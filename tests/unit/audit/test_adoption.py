import pytest

from fleetmem.audit.adoption import adopt
from fleetmem.inventory.load import load_inventory
from fleetmem.inventory.problems import InvalidFilesError
from tests.support.surveys import holding, namespace, profile, survey


@pytest.fixture
def adopted(tmp_path):
    """The inventory as it loads from adopt's output, and the notes above it."""

    def load(**changes):
        adoption = adopt(survey(**changes), "sam@atlas.example", whole_host=True)
        (tmp_path / "inventory.yaml").write_text(adoption.to_yaml())
        return load_inventory(tmp_path / "inventory.yaml"), " ".join(adoption.notes)

    return load


def ids(inventory):
    return {name: (agent.user_id, agent.agent_id) for name, agent in inventory.agents.items()}


def test_every_namespace_keeps_its_ids_whatever_they_look_like(adopted):
    names = [("sam", "hermes"), ("007", "no"), ("a: b #c", "no"), ("x\nhosts: 1", "y"), ("a::b", "c")]
    inventory, notes = adopted(
        census=holding(*(namespace(*each) for each in names)), profiles=[profile("default")]
    )
    assert ids(inventory) == {"main": names[0], "no": names[1], "no-2": names[2]}
    assert notes.count("is left out") == 2


def test_default_agent_is_an_agent_only_where_its_user_has_no_other(adopted):
    census = holding(namespace("sam", "default_agent"), namespace(), namespace("kim", "default_agent"))
    inventory, notes = adopted(census=census)
    assert ids(inventory) == {"hermes": ("sam", "hermes"), "kim": ("kim", "default_agent")}
    assert "The check namespace fails" in notes


def test_profiles_come_along_unless_they_cannot_be_run_as_they_are(adopted):
    others = [
        profile("desk", provider="honcho"),
        profile("old", provider="mnemosyne"),
        profile("far", port=None),
    ]
    inventory, notes = adopted(
        profiles=[profile(), profile("clone"), profile("web", agent_id="web"), *others]
    )
    assert {name: each.provider for name, each in inventory.profiles.items()} == {
        "ops": "hy-memory",
        "web": "hy-memory",
        "desk": "honcho",
    }
    assert inventory.hosts["atlas.example"].spec.shared_user
    assert all(reason in notes for reason in ("the same ids", "fleetmem migrate", "was not found here"))


def test_settings_go_to_their_keys_or_to_env_or_are_named_as_left_out(adopted):
    env = {
        "MEMORY_LLM_MODEL": "deepseek-v4",
        "HY_MEMORY_THINKING_MODE": "disabled",
        "MEMORY_LLM_EXTRA_BODY": '{"max_tokens": 40000, "top_k": 5}',
        "MEMORY_COLLECTION_NAME": "notes",
        "MEMORY_SEARCH_DEDUP_ENABLED": "false",
        "MEMORY_LOG_DIR": "/var/log/hy",
    }
    keys = {"MEMORY_LLM_API_KEY": 1, "MEMORY_EMBEDDER_API_KEY": 2}
    inventory, notes = adopted(env=env, withheld=keys, cap_override=40000)
    sidecar = inventory.hosts["atlas.example"].spec.sidecar
    assert sidecar.env == {"MEMORY_LLM_EXTRA_BODY": '{"top_k": 5}', "MEMORY_SEARCH_DEDUP_ENABLED": "false"}
    assert (sidecar.collection, sidecar.llm.min_output_tokens, sidecar.llm.thinking.write) == (
        "notes",
        40000,
        False,
    )
    assert sidecar.secret_references == ["env:EMBEDDER_KEY", "env:GATEWAY_KEY"]
    assert "MEMORY_LOG_DIR is left out" in notes


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"env": {"MEMORY_VECTOR_STORE": "tencent"}}, "cannot snapshot a store in tencent"),
        ({"env": {"MEMORY_GRAPH_PROVIDER": "neo4j"}}, "cannot snapshot a store in neo4j"),
        ({"stray_stores": ["/mnt/kuzu_db"]}, "would miss /mnt/kuzu_db"),
    ],
)
def test_a_bank_that_cannot_be_snapshotted_stays_unmanaged(adopted, changes, reason):
    inventory, notes = adopted(**changes)
    assert not inventory.hosts["atlas.example"].managed
    assert reason in notes


def test_a_setting_that_could_not_be_seen_is_not_guessed(adopted):
    with pytest.raises(InvalidFilesError, match=r"llm\.model"):
        adopted(env={"MEMORY_LLM_MODEL": None}, is_stock_server=False)


@pytest.mark.parametrize(
    ("env", "place"),
    [
        ({"MEMORY_VECTOR_STORE": "FAISS"}, "faiss"),
        ({"MEMORY_VECTOR_STORE": "qdrant", "MEMORY_VECTOR_HOST": "nas"}, "qdrant at http://nas:6333"),
        ({"MEMORY_VECTOR_HOST": "nas", "MEMORY_VECTOR_PORT": "9000"}, "chroma at http://nas:9000"),
    ],
)
def test_a_sidecar_keeps_its_store(adopted, env, place):
    inventory, notes = adopted(env=env)
    host = inventory.hosts["atlas.example"]
    assert host.managed and host.spec.sidecar.store.place == place and "MEMORY_VECTOR" not in notes
