from xml.etree import ElementTree

import pytest

from fleetmem.bench.calls import run_calls
from fleetmem.bench.chart import draw_chart
from fleetmem.bench.configurations import from_file, from_flags
from fleetmem.bench.conversations import read_conversations
from fleetmem.bench.scores import FailedCall, score, score_reply
from fleetmem.demo.gateway import ScriptedGateway
from fleetmem.errors import BadInputError
from fleetmem.node.meter.answers import clean_content
from fleetmem.protocol.spec import SidecarSpec

MODEL = {
    "model": "big",
    "base_url": "https://a.example/v1",
    "api_key": "env:K",
    "headers": {"x-vk": "env:VK"},
}
HOST = SidecarSpec(
    version="2.0.6",
    mode="pro",
    llm=MODEL | {"price": {"input": 1, "output": 2}},
    embedder=MODEL | {"dims": 2},
    env={"MEMORY_LLM_EXTRA_HEADERS": '{"x-team": "a"}'},
)
ANSWER = '{"memory": [{"content": "a"}], "intentions": [{"content": "b"}]}'
USAGE = {"prompt_tokens": 1000, "completion_tokens": 100}


def scored(thinking, *messages, usage=USAGE, model="big"):
    replies = [{"choices": [{"message": dict(message)}], "usage": usage} for message in messages]
    for reply in replies:
        clean_content(reply)
    trials = [score_reply(reply, 1.0) for reply in replies]
    return score(from_flags([model], [thinking], HOST)[0], trials, len(trials), per_day=50)


def test_only_an_answer_that_the_fleet_would_store_is_valid_and_a_cut_one_is_a_cap_hit():
    found = scored(None, *({"content": text} for text in (ANSWER, '{"result": 1}', ANSWER[:30], "Sure!")))
    assert (found.valid_json_share, found.memories_per_conversation, found.cap_hits) == (0.25, 0.5, 1)
    assert found.cost_per_day == pytest.approx(50 * 1200 / 1e6)


@pytest.mark.parametrize(
    "message", [{"content": f"<think>{'x' * 64}</think>{ANSWER}"}, {"content": ANSWER, "reasoning": "x" * 64}]
)
def test_reasoning_that_the_gateway_does_not_count_still_shows_an_ignored_switch(message):
    found = scored(False, message)
    assert found.ignores_thinking_switch and found.reasoning_share == pytest.approx(0.5, abs=0.06)


def test_no_reasoning_with_thinking_on_is_pointed_out_and_an_empty_think_tag_is_none():
    message = {"content": f"<think>\n</think>{ANSWER}"}
    assert (
        scored(True, message).ignores_thinking_switch and not scored(False, message).ignores_thinking_switch
    )


def test_the_hosts_headers_go_to_the_hosts_gateway_and_to_no_other(tmp_path):
    other = "{base_url: 'https://b.example/v1', api_key: none}"
    (tmp_path / "m.yaml").write_text(f"configurations: {{own: {{model: small}}, other: {other}}}")
    sent = [(one.sidecar.llm.headers, one.sidecar.env) for one in from_file(tmp_path / "m.yaml", HOST)]
    assert sent == [(HOST.llm.headers, HOST.env), ({}, {})]


def test_calls_carry_the_hosts_headers_and_thinking_style_and_a_refused_key_is_given_up():
    prompts = [{"messages": [{"role": "user", "content": "Say ok."}]}] * 4
    with ScriptedGateway(keys=["good"]) as gateway:
        llm = MODEL | {"base_url": gateway.url, "thinking": {"style": "reasoning_effort"}}
        quick = from_flags([], [False], SidecarSpec.model_validate(HOST.model_dump() | {"llm": llm}))
        made = [
            run_calls(quick, {"env:K": key, "env:VK": "vk"}, prompts, 1, lambda _: None)[quick[0]]
            for key in ("good", "bad")
        ]
    assert [[isinstance(one, FailedCall) for one in calls] for calls in made] == [[False] * 4, [True] * 3]
    sent = {
        (call.headers["x-vk"], call.headers["x-team"], call.body["reasoning_effort"])
        for call in gateway.calls
    }
    assert sent == {("vk", "a", "none")}


def test_a_cost_that_is_not_known_is_never_zero_nor_another_models():
    assert scored(None, {"content": ANSWER}, usage=None).cost_per_day is None
    assert scored(None, {"content": ANSWER}, model="small").cost_per_day is None


def test_the_hosts_key_is_never_sent_to_another_gateway(tmp_path):
    (tmp_path / "m.yaml").write_text("configurations:\n  other: {base_url: 'https://b.example/v1'}")
    with pytest.raises(BadInputError, match=r"m.yaml:2: configurations.other: .* Add api_key"):
        from_file(tmp_path / "m.yaml", HOST)


def test_the_chart_keeps_a_name_as_text_and_shows_no_figure_for_calls_that_failed():
    failed = score(from_flags(["<b>&"], [None], HOST)[0], [FailedCall("refused")], 1, None)
    texts = list(ElementTree.fromstring(draw_chart([failed], "caption")).itertext())
    assert "<b>&" in texts and texts.count("unknown") == 6


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ['{"text": "é"}\r\n\r\n{"data": "b"}', '[{"text": "é"},\n {"text": "b"}]\n'])
def test_conversations_are_read_from_json_or_json_lines_in_any_unicode_encoding(tmp_path, encoding, text):
    (tmp_path / "c").write_bytes(text.encode(encoding))
    assert [one.data for one in read_conversations(tmp_path / "c")] == ["é", "b"]


@pytest.mark.parametrize(
    "line", ['{"text": ', '{"content": "a"}', '{"messages": ["hi"]}', '{"text": "a", "memory_at": "1/2/26"}']
)
def test_a_line_that_is_no_conversation_is_refused_with_its_number(tmp_path, line):
    (tmp_path / "c").write_text('{"text": "a"}\n' + line)
    with pytest.raises(BadInputError, match="c:2: "):
        read_conversations(tmp_path / "c")


def test_a_conversation_is_the_same_however_its_keys_roles_and_time_are_spelt(tmp_path):
    clean = '{"messages": [{"role": "user", "content": "a"}], "memory_at": "2026-03-01T09:00:00Z"}'
    typed = '{"Messages": [{"Role": "User", "Content": "a"}], "memoryAt": "2026/03/01 9:00 UTC"}'
    (tmp_path / "c").write_text(f"{clean}\n\ufeff{typed}")
    first, second = read_conversations(tmp_path / "c")
    assert first == second
