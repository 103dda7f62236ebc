"""Makes the benchmark's calls to the gateways, as the meter would make them."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from fleetmem.bench.configurations import Configuration
from fleetmem.bench.scores import FailedCall, ScoredCall, score_reply
from fleetmem.node.meter.answers import Failure
from fleetmem.node.meter.endpoint import Endpoint
from fleetmem.node.meter.quirks import with_thinking

Results = dict[Configuration, list[ScoredCall | FailedCall]]

_FAILURES_BEFORE_GIVING_UP = 3
_LONGEST_PAUSE = 60.0


class _Caller:
    def __init__(self, configuration: Configuration, secrets: Mapping[str, str]) -> None:
        self._configuration = configuration
        # These calls leave from the user's shell, so its proxy serves where the inventory names none.
        url = urlsplit(configuration.base_url)
        proxy = None if proxy_bypass(url.netloc) else getproxies().get(url.scheme)
        self.session = aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar(), proxy=proxy)
        self._endpoint = Endpoint(self.session, configuration.sidecar, "llm", secrets.get)

    async def call(self, prompt: Mapping[str, Any]) -> ScoredCall | FailedCall:
        wanted = self._configuration
        request = with_thinking(
            {"model": wanted.model, **prompt}, wanted.thinking, wanted.sidecar.llm.thinking.style
        )
        await asyncio.sleep(min(self._endpoint.pause, _LONGEST_PAUSE))
        started = time.monotonic()
        result = await self._endpoint.send(request, wanted.max_tokens)
        if isinstance(result, Failure):
            return FailedCall(result.reason)
        return score_reply(result.json, time.monotonic() - started)


def _is_hopeless(made: Sequence[ScoredCall | FailedCall]) -> bool:
    return len(made) >= _FAILURES_BEFORE_GIVING_UP and all(isinstance(one, FailedCall) for one in made)


def run_calls(
    configurations: Sequence[Configuration],
    secrets: Mapping[str, str],
    prompts: Sequence[Mapping[str, Any]],
    parallel: int,
    progress: Callable[[str], None],
) -> Results:
    """After Ctrl-C it returns what has been paid for so far."""
    results: Results = {one: [] for one in configurations}
    # Configurations take turns, so that a busy minute at the gateway slows them all alike.
    turns = enumerate(((one, prompt) for prompt in prompts for one in configurations), start=1)

    async def work(callers: Mapping[Configuration, _Caller]) -> None:
        for number, (one, prompt) in turns:
            if not _is_hopeless(results[one]):
                result = await callers[one].call(prompt)
                results[one].append(result)
                outcome = result.reason if isinstance(result, FailedCall) else f"{result.seconds:.1f} s"
                progress(f"{number}/{len(prompts) * len(callers)} {one.name}: {outcome}")

    async def work_side_by_side() -> None:
        callers = {one: _Caller(one, secrets) for one in configurations}
        try:
            await asyncio.gather(*(work(callers) for _ in range(parallel)))
        finally:
            await asyncio.gather(*(caller.session.close() for caller in callers.values()))

    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(work_side_by_side())
    return results
