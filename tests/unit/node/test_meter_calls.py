"""The meter as its runner calls it, before the scripted gateway."""

import asyncio
import time
from dataclasses import replace

import aiohttp
import pytest

from fleetmem.checks.host import check_host
from fleetmem.demo.replies import Refusal
from fleetmem.node.journal.answers import Owner
from fleetmem.node.journal.entries import NewWrite
from fleetmem.node.journal.journal import Journal
from fleetmem.node.meter.readings import Readings
from fleetmem.node.meter.reuse import Reuse
from fleetmem.node.meter.server import Meter
from fleetmem.node.meter.trace import Purpose, Trace
from fleetmem.protocol.writes import WriteKind
from tests.support import faults
from tests.support.reports import host_spec, observation


@pytest.fixture
async def meter(gateway, tmp_path):
    urls = {f"sidecar__{kind}__base_url": gateway.url for kind in ("llm", "embedder")}
    spec, journal = (
        host_spec(sidecar__llm__thinking={"write": False}, **urls),
        Journal(tmp_path / "journal.db"),
    )
    write = journal.queue.accept(NewWrite(kind=WriteKind.ADD, body={}, user_id="sam"), 0)
    meter = Meter(spec.sidecar, lambda _: "key", Readings(journal, lambda: spec))
    await meter.start()

    async def attempt():
        headers = {"Authorization": f"Bearer {meter.token}", "X-Fleetmem-Attempt": "a"}
        reuse = Reuse(journal.answers, Owner(write.id, "sam", write.id), spec.sidecar)
        request = {"model": "chat", "messages": [{"role": "user", "content": "Hello."}]}
        await meter.finish_calls(write.id)
        with meter.tracing("a", Purpose.WRITE, "ops", reuse) as trace:
            await session.post(f"{meter.url}/chat/completions", json=request, headers=headers)
        return trace

    meter.attempt, meter.journal = attempt, journal
    async with aiohttp.ClientSession() as session:
        yield meter
    await meter.stop()


def llm_check(models):
    seen = observation(meter__outage=models.outage, meter__thinks_anyway=models.thinks_anyway)
    return next(check for check in check_host(host_spec(), seen) if check.check == "llm")


async def test_an_answer_that_comes_after_its_runner_died_is_kept_and_counted_once(meter, gateway):
    hang = gateway.inject(faults.Hangs())
    first = asyncio.create_task(meter.attempt())
    assert await asyncio.to_thread(hang.arrived.wait, 20)
    first.cancel()
    async with asyncio.timeout(20):
        while not meter._abandoned:
            await asyncio.sleep(0.001)
    hang.release()
    assert (await meter.attempt()).stages == {"other"} and len(gateway.calls) == 1
    assert [row.calls for row in meter.journal.history.usage(0)] == [1]


async def test_a_balance_too_low_for_the_real_cap_stays_an_outage_and_is_named(meter, gateway):
    class LowBalance(faults.ChatFault):
        def spoil(self, call, draft):
            refusal = Refusal(402, "This request requires more credits, or fewer max_tokens.")
            return replace(draft, refusal=refusal) if call.cap > 1000 else draft

    gateway.inject(LowBalance())
    await meter.attempt()
    assert await meter.models.recheck() is False
    assert "balance" in llm_check(meter.models).fix


async def test_no_probe_takes_the_call_that_a_waiting_write_needs(meter, gateway):
    gateway.inject(faults.HttpStatus(429), times=1)
    await meter.attempt()
    meter.models.expect_retry("other", time.monotonic())
    assert await meter.models.recheck() is None and len(gateway.calls) == 1


async def test_llm_warns_when_the_model_reasons_with_thinking_off(meter, gateway):
    assert llm_check(meter.models).status == "pass"
    gateway.inject(faults.Thinks(50))
    await meter.attempt()
    check = llm_check(meter.models)
    assert check.status == "warn" and "thinking.style" in check.fix


@pytest.mark.parametrize(("breaks_on", "texts_fault"), [("zebra", True), ("Extract the facts.", False)])
async def test_a_text_is_blamed_only_if_the_gateway_takes_a_prompt_like_it(
    meter, gateway, breaks_on, texts_fault
):
    gateway.inject(faults.HttpStatus(500), when=breaks_on)
    messages = [{"role": "user", "content": "Extract the facts. " * 100 + "The zebra is striped."}]
    assert await meter.models.takes_similar(messages, Trace(Purpose.WRITE, "ops")) is texts_fault
