"""Servers that cut a prompt in silence, and servers whose counts only look like it."""

import pytest

from fleetmem.node.meter.answers import Blame, Failure
from fleetmem.node.meter.context import ContextCheck

RATE_LIMITED = Failure(Blame.OUTAGE, "the gateway answered 429")


def prompt(tokens, word="fact "):
    return [{"role": "system", "content": "Extract."}, {"role": "user", "content": word * tokens}]


class Server:
    """Its tokens are words. `reads` gives the tokens that it takes of so many."""

    def __init__(self, reads=lambda tokens: tokens, cached=0):
        self.reads, self.cached = reads, cached
        self.calls = self.trials = 0
        self.now = 1000.0
        self.check = ContextCheck("http://models.test/v1", lambda: self.now)

    def _count(self, messages):
        return self.reads(sum(len(message["content"].split()) for message in messages))

    async def trial(self, messages):
        self.trials += 1
        return self._count(messages)

    async def ask(self, messages):
        if failure := await self.check.before(messages, self.trial):
            return failure
        self.calls += 1
        return await self.check.after(messages, self._count(messages) - self.cached, self.trial)


def context(size):
    return lambda tokens: min(tokens, size)


@pytest.mark.parametrize(
    ("server", "tokens"),
    [
        (Server(context(4096)), 5200),
        (Server(context(4096)), 4110),
        (Server(context(5000)), 5100),
        (Server(context(3333)), 5200),
        (Server(context(4096), cached=2500), 5200),
        (Server(lambda tokens: tokens if tokens < 4096 else 2060), 4200),
    ],
)
async def test_a_cut_prompt_is_an_outage_that_names_the_setting(server, tokens):
    failure = await server.ask(prompt(tokens, "abc "))
    assert failure.blame is Blame.OUTAGE
    assert "OLLAMA_CONTEXT_LENGTH" in failure.reason and "OLLAMA_CONTEXT_LENGTH" in server.check.outage.fix


@pytest.mark.parametrize(
    ("server", "word"),
    [
        (Server(), "abc "),
        (Server(cached=2500), "abc "),
        (Server(context(6000), cached=2500), "abc "),
        (Server(), "我喜欢喝咖啡 "),
        (Server(lambda _: 0), "abc "),
        (Server(lambda _: 10), "abc "),
        (Server(lambda _: 1000), "abc "),
    ],
)
async def test_a_server_that_reads_everything_raises_no_alarm_and_gets_few_trials(server, word):
    for tokens in range(2600, 5600, 17):
        assert await server.ask(prompt(tokens, word)) is None
    assert server.check.outage is None and server.trials <= 8


async def test_a_waiting_prompt_is_not_sent_again_and_goes_on_once_the_context_is_raised():
    server = Server(context(4096))
    for _ in range(120):
        assert await server.ask(prompt(5000))
        server.now += 30
    assert server.calls == 1 and server.trials < 30
    assert await server.ask(prompt(3000)) is None and server.check.outage.since == 1000

    server.reads, server.now = context(8192), server.now + 300
    assert await server.ask(prompt(5000)) is None and server.check.outage is None


async def test_a_context_that_is_lowered_is_noticed_although_longer_prompts_were_proved():
    server = Server(lambda tokens: tokens * 3 // 4)
    assert await server.ask(prompt(7000)) is None and server.trials
    server.reads = context(4096)
    assert await server.ask(prompt(7000))


async def test_a_prompt_too_long_for_an_ample_context_is_its_own_writes_fault():
    server = Server(context(32768))
    assert (await server.ask(prompt(50_000))).blame is Blame.ANSWER
    assert server.check.outage is None


async def test_a_trial_goes_on_where_a_rate_limit_stopped_it():
    server, allowed = Server(), []

    async def limited(messages):
        return await server.trial(messages) if allowed and allowed.pop() else RATE_LIMITED

    outcomes = []
    for _ in range(2):
        allowed.append(True)
        outcomes.append(await server.check.after(prompt(4000), 900, limited))
    assert outcomes == [RATE_LIMITED, None] and server.trials == 2
