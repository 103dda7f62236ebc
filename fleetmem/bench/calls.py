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
from fleetmem.bench.scores import CallResult, FailedCall, score_reply
from fleetmem.node.meter.answers import Failure
from fleetmem.node.meter.endpoint import Endpoint
from fleetmem.node.meter.quirks import with_thinking

_FAILURES_BEFORE_GIVING_UP = 3
_LONGEST_PAUSE = 60.0


def _new_session(base_url: str) -> aiohttp.ClientSession:
    # These calls leave from the user's shell, so its proxy serves where the inventory names none.
    url = urlsplit(base_url)
    proxy = None if proxy_bypass(url.netloc) else getproxies().get(url.scheme)
    return aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar(), proxy=proxy)


async def _call(endpoint: Endpoint, wanted: Configuration, prompt: Mapping[str, Any]) -> CallResult:
    style = wanted.sidecar.llm.thinking.style
    request = with_thinking({"model": wanted.model, **prompt}, wanted.thinking, style)
    await asyncio.sleep(min(endpoint.pause, _LONGEST_PAUSE))
    started = time.monotonic()
    result = await endpoint.send(request, wanted.max_tokens)
    if isinstance(result, Failure):
        return FailedCall(result.reason)
    return score_reply(result.json, time.monotonic() - started)


def _is_hopeless(made: Sequence[CallResult]) -> bool:
    return len(made) >= _FAILURES_BEFORE_GIVING_UP and all(isinstance(one, FailedCall) for one in made)


def run_calls(
    configurations: Sequence[Configuration],
    secrets: Mapping[str, str],
    prompts: Sequence[Mapping[str, Any]],
    parallel: int,
    progress: Callable[[str], None],
) -> dict[Configuration, list[CallResult]]:
    """After Ctrl-C it returns what has been paid for so far."""
    results: dict[Configuration, list[CallResult]] = {one: [] for one in configurations}
    # Configurations take turns, so that a busy minute at the gateway slows them all alike.
    turns = enumerate(((one, prompt) for prompt in prompts for one in configurations), start=1)

    async def work(endpoints: Mapping[Configuration, Endpoint]) -> None:
        for number, (one, prompt) in turns:
            if not _is_hopeless(results[one]):
                result = await _call(endpoints[one], one, prompt)
                results[one].append(result)
                outcome = result.reason if isinstance(result, FailedCall) else f"{result.seconds:.1f} s"
                progress(f"{number}/{len(prompts) * len(endpoints)} {one.name}: {outcome}")

    async def work_side_by_side() -> None:
        sessions = {one: _new_session(one.base_url) for one in configurations}
        endpoints = {one: Endpoint(sessions[one], one.sidecar, "llm", secrets.get) for one in configurations}
        try:
            await asyncio.gather(*(work(endpoints) for _ in range(parallel)))
        finally:
            await asyncio.gather(*(session.close() for session in sessions.values()))

    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(work_side_by_side())
    return results
