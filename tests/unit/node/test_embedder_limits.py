"""An embedder's limits are found once."""

from fleetmem.node.meter import fitting
from fleetmem.node.meter.answers import Blame, Failure
from fleetmem.node.meter.endpoint import Reply
from fleetmem.node.meter.fitting import EmbedderLimits, send_fitted


class Embedder:
    """A vector is the length of the text that it was made from."""

    def __init__(self, most_bytes=1000, most_texts=100):
        self.most_bytes, self.most_texts, self.limits = most_bytes, most_texts, EmbedderLimits()

    async def embed(self, *texts):
        self.refusals = 0
        reply = await send_fitted(self._send, {"input": list(texts)}, self.limits)
        return [item["embedding"][0] for item in reply.json["data"]]

    async def _send(self, request):
        texts = request["input"]
        if len(texts) > self.most_texts or any(len(text.encode()) > self.most_bytes for text in texts):
            self.refusals += 1
            return Failure(Blame.REJECTED, "too long", too_large=True)
        return Reply({"data": [{"index": n, "embedding": [len(t)]} for n, t in enumerate(texts)]}, b"", None)


async def test_only_the_first_long_text_is_refused():
    embedder = Embedder()
    [kept] = await embedder.embed("a" * 4000)
    assert embedder.refusals == 4
    assert await embedder.embed("b" * 9000) == [kept] and embedder.refusals == 0
    assert await embedder.embed("short", "c" * 3000, "tiny") == [5, kept, 4] and embedder.refusals == 0


async def test_a_text_that_may_fit_is_sent_whole_and_a_refusal_of_it_is_remembered_too():
    embedder = Embedder()
    [kept] = await embedder.embed("a" * 4000)
    assert kept < 990 and await embedder.embed("b" * 990) == [990]
    for refusals in (1, 0):
        assert await embedder.embed("c" * 1100) == [kept] and embedder.refusals == refusals


async def test_what_chinese_text_showed_does_not_shorten_english():
    embedder = Embedder()
    await embedder.embed("茶" * 900)
    assert await embedder.embed("a" * 900) == [900]


async def test_a_limit_that_was_lowered_is_found_at_once():
    embedder = Embedder()
    await embedder.embed("a" * 4000)
    embedder.most_bytes = 400
    await embedder.embed("a" * 4000)
    assert (await embedder.embed("b" * 4000))[0] <= 400 and embedder.refusals == 0


async def test_a_limit_that_was_raised_is_found_once_the_memory_of_it_has_run_out(monkeypatch):
    monkeypatch.setattr(fitting, "_REMEMBERED", 0)
    embedder = Embedder()
    await embedder.embed("a" * 4000)
    await embedder.embed("a" * 4000)
    assert embedder.refusals == 1
    embedder.most_bytes = 5000
    assert await embedder.embed("a" * 4000) == [4000]


async def test_a_limit_on_a_batch_is_remembered_and_one_long_text_is_not_taken_for_it():
    embedder = Embedder(most_texts=4)
    await embedder.embed("a" * 4000, "b")
    assert not embedder.limits.batch.rules_out(2)
    texts = ["a" * n for n in range(1, 17)]
    await embedder.embed(*texts)
    assert await embedder.embed(*texts) == list(range(1, 17)) and embedder.refusals == 0
