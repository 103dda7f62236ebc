"""A real LiteLLM in front of a real Ollama."""

import re

import pytest

from fleetmem.demo.gateway import ScriptedGateway
from tests.support.fleet import LLM
from tests.support.litellm import MASTER_KEY, running_litellm
from tests.support.ollama import MINILM, SMOLLM, running_ollama
from tests.support.waiting import free_port

pytestmark = pytest.mark.long
EMBEDDINGS = "/v1/embeddings"


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    with running_ollama(tmp_path_factory.mktemp("ollama"), MINILM, SMOLLM) as server:
        yield server


@pytest.fixture(scope="module")
def scripted():
    with ScriptedGateway(port=free_port()) as gateway:
        yield {"model": LLM, "base_url": gateway.url}


@pytest.fixture(scope="module")
def litellm(ollama, scripted, tmp_path_factory):
    with running_litellm(tmp_path_factory.mktemp("litellm"), ollama.embedder, ollama.llm, scripted) as proxy:
        yield proxy


@pytest.fixture
def fleet(make_fleet, litellm, ollama, scripted):
    fleet = make_fleet(hosts={"atlas": ["ops"]})
    fleet.env["LITELLM_KEY"] = MASTER_KEY
    models = {"llm": scripted, "embedder": ollama.embedder}
    fleet.inventory["sidecar"] |= {key: litellm.in_front_of(model) for key, model in models.items()}
    return fleet


def test_a_wrong_key_is_named_although_litellm_answers_400(fleet):
    fleet.env["LITELLM_KEY"] = "sk-of-another-gateway"

    refused = fleet.run("apply", expect=1).err

    assert "no_db_connection" in refused and re.search(r"\bkey\b", refused)


def test_the_embedders_length_limit_is_found_once_and_then_remembered(fleet, ollama):
    fleet.run("apply")
    ops, facts = fleet.agent("ops"), ["The boiler supplier is Northwind.", "The garden gate is green."]

    # Ollama shortens a long English text by itself, and refuses a Chinese one.
    ops.store(f"{facts[0]}\n{'今天天气很好，我们去花园散步。' * 100}")  # noqa: RUF001
    refused = ollama.statuses(EMBEDDINGS).count(400)
    ops.store(f"{facts[1]}\n{'明天可能下雨，我们在家里看书。' * 120}")  # noqa: RUF001

    assert ollama.statuses(EMBEDDINGS).count(400) == refused > 0
    assert ops.facts() == facts
    assert {check["status"] for check in fleet.checks("--deep").values()} == {"pass"}


@pytest.mark.timeout(1800)
def test_apply_and_verify_tell_of_a_real_model_that_is_too_weak_to_extract(fleet, litellm, ollama):
    # A weak model may repeat itself until its cap ends the answer.
    caps = {"min_output_tokens": 64, "max_output_tokens": 64}
    fleet.inventory["sidecar"]["llm"] = litellm.in_front_of(ollama.llm) | caps | {"timeout": "20m"}

    applying = fleet.start("apply")
    applying.wait()  # It takes minutes on a CPU, which is longer than `finish` waits.
    said = fleet.finish(applying).text

    assert "warning: `extraction` fails: facts are dropped" in said
    checks = fleet.checks(expect=1)
    assert [name for name, check in checks.items() if check["status"] == "fail"] == ["extraction"]
    assert set(ollama.statuses("/v1/chat/completions")) == {200} and not ollama.cut_prompts()
