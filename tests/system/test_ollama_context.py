"""Real Ollama reads each prompt, cuts it to its context and counts its tokens. Only the answer is scripted."""

import json
from contextlib import closing

import pytest
import requests

from fleetmem.demo import model
from fleetmem.demo.listener import Listener
from fleetmem.demo.replies import Refusal
from tests.support.ollama import MINILM, SMOLLM_FIRST_LAYER, running_ollama
from tests.support.tools import HY_VERSIONS
from tests.support.waiting import free_port

pytestmark = pytest.mark.long
SETTING = "OLLAMA_CONTEXT_LENGTH"
DAYS = {"1.2.21": 260, "2.0.6": 130}  # of small talk that takes each version's prompt past 4,096 tokens


@pytest.fixture
def ollama(tmp_path):
    with running_ollama(tmp_path / "ollama", MINILM, SMOLLM_FIRST_LAYER, context=4096) as server:
        yield server


@pytest.fixture
def llm(ollama):
    """The inventory's entry for a relay, which puts the scripted model's words into Ollama's reply."""

    def relay(path, _headers, body):
        asked = json.loads(body)
        try:
            reply = ollama.post(path, json=asked | {"max_tokens": 1})
        except requests.ConnectionError:
            return Refusal(502, "Ollama is restarting.")
        reply.raise_for_status()
        words = model.answer("\n".join(message["content"] for message in asked["messages"]))
        choice = {"index": 0, "message": {"role": "assistant", "content": words}, "finish_reason": "stop"}
        return reply.json() | {"choices": [choice]}

    port = free_port()
    with closing(Listener(port, relay)):
        yield {"model": SMOLLM_FIRST_LAYER.name, "base_url": f"http://127.0.0.1:{port}/v1", "api_key": "none"}


@pytest.mark.parametrize("version", HY_VERSIONS)
def test_a_prompt_cut_at_4096_is_reported_and_its_write_is_stored_once_the_context_is_raised(
    make_fleet, ollama, llm, version
):
    fleet = make_fleet(version=version, hosts={"atlas": ["ops"]})
    llm |= {"thinking": {"write": False, "style": "reasoning_effort"}}
    fleet.inventory["sidecar"] |= {"llm": llm, "embedder": ollama.embedder}
    ops, short, long = fleet.agent("ops"), "The boiler supplier is Northwind.", "The garden gate is green."

    assert SETTING in fleet.run("apply", expect=1).err
    ollama.start(context=8192)
    fleet.run("apply")

    ollama.start(context=4096)
    cuts = ollama.cut_prompts()
    ops.store(short)
    assert ollama.cut_prompts() == cuts

    talk = " ".join(f"We talked about the weather on day {day} of the trip." for day in range(DAYS[version]))
    write = ops.say(f"{long} {talk}")
    fleet.wait_for(lambda report: report.meter.outage, "the cut to be noticed")
    assert ollama.cut_prompts() > cuts
    check = fleet.checks(expect=1)["llm"]
    assert check["status"] == "fail" and "4096" in check["evidence"] and SETTING in check["fix"]
    assert fleet.write(write).state in ("queued", "delivering") and ops.facts() == [short]

    ollama.start(context=8192)
    assert fleet.ended(write).state == "stored"
    assert ops.facts() == [short, long]
    assert fleet.checks()["llm"]["status"] == "pass"
