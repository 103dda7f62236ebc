import base64
import http.client
import json
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import faults

PROMPT = "You are a Memory Extractor\n## New Messages\n\nThe cat is grey.\n\n---\n\n## Memory Date\n"


def post(gateway, route, body, key="key"):
    connection = http.client.HTTPConnection("127.0.0.1", gateway.port, timeout=30)
    try:
        payload = json.dumps({"model": "small", **body})
        connection.request("POST", f"/v1/{route}", payload, {"Authorization": f"Bearer {key}"})
        reply = connection.getresponse()
        return reply, json.load(reply)
    finally:
        connection.close()


def chat(gateway, key="key", **more):
    return post(gateway, "chat/completions", {"messages": [{"role": "user", "content": PROMPT}], **more}, key)


def said(gateway, **more):
    _, body = chat(gateway, **more)
    choice = body["choices"][0]
    return choice["message"]["content"], choice["finish_reason"], body["usage"]["completion_tokens"]


def test_a_call_is_recorded_and_only_accepted_keys_are_served(gateway):
    gateway.keys = {"new"}
    chat(gateway, key="old")
    chat(gateway, key="new")
    recorded = [(call.stage, call.model, call.key, call.status) for call in gateway.calls]
    assert recorded == [("extract", "small", "old", 401), ("extract", "small", "new", 200)]


def test_thinking_uses_up_the_cap_before_the_content_gets_any(gateway):
    whole, _, tokens = said(gateway)
    gateway.inject(faults.Thinks(3000))
    assert said(gateway, max_tokens=2000) == ("", "length", 2000)
    assert said(gateway, max_tokens=3005) == (whole[:20], "length", 3005)
    assert said(gateway, max_tokens=8000) == (whole, "stop", 3000 + tokens)
    gateway.inject(faults.OwnCap(1000))
    assert said(gateway, max_tokens=8000) == ("", "length", 1000)


def test_an_answer_can_be_cut_one_token_short_of_the_cap(gateway):
    whole, _, _ = said(gateway)
    gateway.inject(faults.CutShortOfCap())
    content, reason, tokens = said(gateway, max_tokens=768)
    assert content and content != whole and whole.startswith(content)
    assert (reason, tokens) == ("length", 767)


def test_an_answer_can_be_all_reasoning(gateway):
    gateway.inject(faults.OnlyReasoning())
    assert said(gateway) == ("", "stop", 0)
    assert "grey" in gateway.calls[0].reply["choices"][0]["message"]["reasoning_content"]


def test_a_fault_strikes_only_its_stage_its_text_and_so_many_times(gateway):
    gateway.inject(faults.NotJson(), stage="reconcile")
    gateway.inject(faults.WrongShape(), when="dog")
    gateway.inject(faults.Empty(), when="cat", times=1)
    post(gateway, "embeddings", {"input": "cat"})
    assert said(gateway)[0] == ""
    assert "grey" in said(gateway)[0]
    with pytest.raises(ValueError, match="cannot happen"):
        gateway.inject(faults.Empty(), stage="embed")


def test_parameters_are_refused_until_the_caller_mends_them(gateway):
    for fault in (faults.RejectsMaxTokens(), faults.RejectsCapAbove(4096), faults.RejectsDimensions()):
        gateway.inject(fault)
    assert chat(gateway, max_tokens=100)[1]["error"]["code"] == "unsupported_parameter"
    assert "at most 4096" in chat(gateway, max_completion_tokens=4097)[1]["error"]["message"]
    assert chat(gateway, max_completion_tokens=4096)[0].status == 200
    assert post(gateway, "embeddings", {"input": "cat", "dimensions": 256})[0].status == 400
    assert post(gateway, "embeddings", {"input": "cat"})[0].status == 200


def test_vectors_come_at_the_asked_width_in_either_encoding(gateway):
    def vector(**more):
        return post(gateway, "embeddings", {"input": ["cat"], "dimensions": 32, **more})[1]["data"][0][
            "embedding"
        ]

    assert struct.unpack("<32f", base64.b64decode(vector(encoding_format="base64"))) == pytest.approx(
        vector()
    )
    gateway.inject(faults.WrongWidth(1024))
    assert len(vector()) == 1024


def test_errors_drops_and_other_models_end_with_healing(gateway):
    gateway.inject(faults.HttpStatus(429, retry_after=7), times=1)
    reply, _ = chat(gateway)
    assert (reply.status, reply.headers["Retry-After"]) == (429, "7")
    gateway.inject(faults.DropsConnection(), times=1)
    with pytest.raises(ConnectionError):
        chat(gateway)
    gateway.inject(faults.AnswersAs("tiny"))
    assert chat(gateway)[1]["model"] == "tiny"
    gateway.heal()
    assert chat(gateway)[1]["model"] == "small"


def test_a_call_hangs_until_released_or_until_the_gateway_stops(gateway):
    with ThreadPoolExecutor() as pool:
        hang = gateway.inject(faults.Hangs())
        call = pool.submit(chat, gateway)
        assert hang.arrived.wait(30) and gateway.calls[0].status is None
        hang.release()
        assert call.result()[0].status == 200

        hang = gateway.inject(faults.Hangs(), times=1)
        call = pool.submit(chat, gateway)
        assert hang.arrived.wait(30)
        gateway.stop()
        assert isinstance(call.exception(), ConnectionError)
    with pytest.raises(ConnectionRefusedError):
        chat(gateway)
    gateway.start()
    assert chat(gateway)[0].status == 200
