"""Makes the benchmark's calls to the gateways."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import openai

from fleetmem.banks.bench_configurations import Configuration
from fleetmem.banks.bench_trial import FailedCall, Trial, read_trial
from fleetmem.node.meter.quirks import Quirks, learn, with_thinking
from fleetmem.node.meter.refusals import refusal
from fleetmem.protocol.spec import NO_KEY

Results = dict[Configuration, list[Trial | FailedCall]]

_PATIENCE = 600.0
_FORMS_TRIED = 5
_FAILURES_BEFORE_GIVING_UP = 3


class _Caller:
    def __init__(self, configuration: Configuration, key: str | None) -> None:
        self.configuration = configuration
        self.results: list[Trial | FailedCall] = []
        self.client = openai.AsyncOpenAI(
            base_url=configuration.base_url,
            api_key=key or NO_KEY,
            max_retries=0,
            timeout=_PATIENCE,
            http_client=openai.DefaultAsyncHttpxClient(follow_redirects=False),
        )
        # Looked up now: it imports modules, which would count as the first calls' latency.
        self._create = self.client.chat.completions.with_raw_response.create
        self._headers = {} if key else {"Authorization": openai.Omit()}
        self._quirks = Quirks()

    @property
    def hopeless(self) -> bool:
        failed = all(isinstance(result, FailedCall) for result in self.results)
        return failed and len(self.results) >= _FAILURES_BEFORE_GIVING_UP

    async def call(self, prompt: Mapping[str, Any]) -> Trial | FailedCall:
        """Sent as the meter would send it, and mended in the same ways if the gateway refuses its form."""
        request = with_thinking({"model": self.configuration.model, **prompt}, self.configuration.thinking)
        for _ in range(_FORMS_TRIED):
            body = self._quirks.shape(request, self.configuration.max_tokens)
            try:
                return await self._send(body)
            except openai.APIStatusError as error:
                failure = FailedCall(refusal(error.status_code, {"error": error.body}, {}, 0).reason)
                mended = error.status_code in (400, 422) and learn(self._quirks, body, str(error.body))
                if not mended:
                    break
                self._quirks = mended
            except openai.APITimeoutError:
                return FailedCall(f"no answer within {_PATIENCE:.0f} s")
            except openai.APIConnectionError:
                return FailedCall("the connection to the gateway failed")
            except UnicodeError:
                return FailedCall("the key or the conversation holds a character that cannot be sent")
            except ValueError:
                return FailedCall("the reply is not JSON")
        return failure

    async def _send(self, body: dict[str, Any]) -> Trial | FailedCall:
        started = time.monotonic()
        response = await self._create(
            model=body["model"], messages=body["messages"], extra_body=body, extra_headers=self._headers
        )
        return read_trial(response.http_response.json(), time.monotonic() - started)


def run_calls(
    configurations: Sequence[Configuration],
    secrets: Mapping[str, str],
    prompts: Sequence[Mapping[str, Any]],
    parallel: int,
    progress: Callable[[str], None],
) -> Results:
    """After Ctrl-C it returns what has been paid for so far."""
    callers = [_Caller(one, secrets.get(one.api_key)) for one in configurations]
    # Configurations take turns, so that a busy minute at the gateway slows them all alike.
    turns = enumerate(((caller, prompt) for prompt in prompts for caller in callers), start=1)

    async def work() -> None:
        for number, (caller, prompt) in turns:
            if not caller.hopeless:
                result = await caller.call(prompt)
                caller.results.append(result)
                outcome = result.reason if isinstance(result, FailedCall) else f"{result.seconds:.1f} s"
                progress(f"{number}/{len(prompts) * len(callers)} {caller.configuration.name}: {outcome}")

    async def work_side_by_side() -> None:
        try:
            await asyncio.gather(*(work() for _ in range(parallel)))
        finally:
            await asyncio.gather(*(caller.client.close() for caller in callers))

    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(work_side_by_side())
    return {caller.configuration: caller.results for caller in callers}
