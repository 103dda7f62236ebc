"""The meter before gateways that speak OpenAI's API in their own ways."""

import json

import aiohttp
import pytest
from aiohttp import web

from fleetmem.node.meter.answers import Blame
from fleetmem.node.meter.models import Models
from fleetmem.node.meter.trace import Purpose, Trace
from fleetmem.protocol.spec import SidecarSpec

ANSWER = '{"memory": [{"content": "The gate is red."}]}'
CHAT = {"model": "m", "messages": []}


class Books:
    def __init__(self):
        self.hits, self.tokens = [], 0

    def counted(self, agent, stage, tokens, cut=False):
        self.tokens += tokens.input

    def cap_hit(self, hit):
        self.hits.append(hit)

    def saw(self, *_):
        pass


@pytest.fixture
async def before():
    """`before(answer)` gives the models of a gateway where `answer(request)` is (status, body, [headers])."""
    answers = []

    async def serve(request):
        status, body, *headers = answers[-1](await request.json())
        return web.json_response(body, status=status, headers=dict(*headers))

    server = web.ServerRunner(web.Server(serve))
    await server.setup()
    await web.TCPSite(server, "127.0.0.1", 0).start()
    model = {"model": "m", "base_url": f"http://127.0.0.1:{server.addresses[0][1]}", "api_key": "none"}
    spec = SidecarSpec(version="2.0.6", mode="pro", llm=model, embedder=model | {"dims": 2})

    def models_of(answer):
        answers.append(answer)
        models = Models(session, spec, lambda key: key, books := Books())
        models.books = books
        return models

    async with aiohttp.ClientSession() as session:
        yield models_of
    await server.cleanup()


def said(content, finish="stop", **more):
    choice = {"message": {"content": content, **more}, "finish_reason": finish}
    return 200, {"choices": [choice], "usage": {"completion_tokens": 9}}


def error(status, message, **more):
    return status, {"error": {"message": message, **more}}


def vectors(request, of=lambda text: [len(text), 1]):
    data = [{"index": n, "embedding": of(text)} for n, text in enumerate(request["input"])]
    return 200, {"data": data[::-1], "usage": {"prompt_tokens": len(data), "total_tokens": len(data)}}


def in_order(reply):
    return [item["embedding"][0] for item in sorted(json.loads(reply.raw)["data"], key=lambda i: i["index"])]


async def ask(models, stage="extract"):
    return await models.chat(CHAT, stage, Trace(Purpose.WRITE, None))


async def test_content_that_comes_in_parts_reaches_the_runner_as_text_without_the_thinking(before):
    parts = [
        {"type": "thinking", "thinking": [{"type": "text", "text": "Perhaps []."}]},
        *({"type": "text", "text": half} for half in (ANSWER[:9], ANSWER[9:])),
    ]
    reply = await ask(before(lambda _: said(parts)))
    assert json.loads(reply.raw)["choices"][0]["message"]["content"] == ANSWER


async def test_a_memory_may_speak_of_a_think_tag(before):
    answer = '{"memory": [{"content": "Sam strips the </think> tag."}]}'
    for content in (answer, f"<think>Hm.</think>{answer}", f"Maybe [ or {{\n</think>\n\n{answer}"):
        assert (await ask(before(lambda _, content=content: said(content)))).raw


@pytest.mark.parametrize(
    ("finish", "blame", "words"),
    [
        *(
            (finish, Blame.UNCLEAR, "broken off")
            for finish in ("error", "insufficient_system_resource", "abort")
        ),
        *((finish, Blame.ANSWER, "was cut") for finish in ("model_length", "MAX_TOKENS")),
        *((finish, Blame.ANSWER, "filter") for finish in ("sensitive", "SAFETY", "refusal")),
    ],
)
async def test_half_a_summary_is_no_answer_whatever_the_gateway_calls_its_end(before, finish, blame, words):
    failure = await ask(before(lambda _: said("Sam spoke of the", finish)), "other")
    assert failure.blame is blame and words in failure.reason


async def test_an_answer_that_the_gateway_broke_off_is_no_cap_hit_and_costs_no_attempt(before):
    models = before(lambda _: said(ANSWER[:20], "error"))
    assert ((await ask(models)).blame, models.books.hits) == (Blame.UNCLEAR, [])


async def test_a_models_refusal_is_named(before):
    assert "refused" in (await ask(before(lambda _: said(None, refusal="I cannot help.")))).reason


@pytest.mark.parametrize(
    ("reply", "blame"),
    [
        (error(403, "Your input was flagged"), Blame.UNCLEAR),
        (error(408, "Your request timed out"), Blame.UNCLEAR),
        (error(451, "Blocked"), Blame.UNCLEAR),
        (error(429, "Request too large for m on tokens per min (TPM): Limit 30000"), Blame.REJECTED),
        (error(429, "You exceeded your current quota", code="insufficient_quota"), Blame.OUTAGE),
        (error(403, "user quota is not enough", code="insufficient_user_quota"), Blame.OUTAGE),
        (error(400, "Your credit balance is too low"), Blame.OUTAGE),
        (error(200, "Rate limit exceeded", code=429), Blame.OUTAGE),
        (error(200, "Something went wrong"), Blame.UNCLEAR),
    ],
)
async def test_only_a_refusal_of_the_whole_account_makes_a_write_wait_for_ever(before, reply, blame):
    assert (await ask(before(lambda _: reply))).blame is blame


async def test_a_pause_may_be_asked_for_in_milliseconds(before):
    failure = await ask(before(lambda _: (*error(429, "Slow down"), {"retry-after-ms": "1500"})))
    assert failure.retry_after == 1.5


@pytest.mark.parametrize(
    "refusal",
    [
        error(422, "`inputs` tokens + `max_new_tokens` must be <= 8192. Given: 1500 `inputs` tokens"),
        error(413, "Request too large for model m on tokens per minute (TPM): Limit 6000, Requested 17500"),
    ],
)
async def test_a_cap_that_one_prompt_left_no_room_for_is_not_taken_for_the_models_limit(before, refusal):
    room = 4500
    models = before(lambda request: refusal if request["max_tokens"] > room else said(ANSWER))
    assert (await ask(models)).cap == 4000
    room = 100_000
    assert (await ask(models)).cap == 16000


async def test_a_batch_too_large_for_the_embedder_is_sent_in_parts_and_keeps_its_order(before):
    refusal = error(400, "batch size is invalid, it should not be larger than 10")
    models = before(lambda request: refusal if len(request["input"]) > 10 else vectors(request))
    reply = await models.embed({"input": ["x" * n for n in range(1, 33)]}, None)
    assert (in_order(reply), models.books.tokens) == (list(range(1, 33)), 32)


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "This model's maximum context length is 8192 tokens, however you requested 9000"),
        error(500, "input is too large to process. increase the physical batch size"),
        (413, "<html>"),
    ],
)
async def test_a_text_too_long_for_the_embedder_is_embedded_by_its_opening(before, refusal):
    models = before(lambda request: refusal if max(map(len, request["input"])) > 2000 else vectors(request))
    short, long = in_order(await models.embed({"input": ["x" * 1900, "x" * 5_000_000]}, None))
    assert short == 1900 and 1300 < long <= 2000
    assert models.embedder.outage is None


async def test_an_embedder_that_finds_everything_too_long_still_fails(before):
    failure = await before(lambda _: error(413, "too large")).embed({"input": ["x" * 900]}, None)
    assert failure.blame is Blame.REJECTED


@pytest.mark.parametrize("vector", [[0.0, 0.0], [None, None], "AAAAAAAAAAA=", []])
async def test_an_embedder_whose_vectors_are_all_blank_is_reported_as_down(before, vector):
    models = before(lambda request: vectors(request, lambda _: vector))
    assert (await models.embed({"input": ["The gate is red."]}, None)).reason
    assert await models.recheck() is False and models.embedder.outage


async def test_one_text_that_means_nothing_to_the_embedder_is_no_outage(before):
    models = before(lambda request: vectors(request, lambda text: [float(text.isalpha()), 0]))
    assert in_order(await models.embed({"input": ["?!"]}, None)) == [0]
