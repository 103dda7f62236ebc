"""`python -m fleetmem.node.preflight`: tries a spec from its host, before anything there is changed.

It makes an embedding call, a short chat call and a long one, mended as the meter would mend them. The
request comes on stdin, since it holds the secrets. It is a process of its own because no node need be running.
"""

import asyncio
import sys

from fleetmem.node.keyring import Keyring
from fleetmem.node.meter.answers import Tokens
from fleetmem.node.meter.models import EMBED
from fleetmem.node.meter.readings import model_seen
from fleetmem.node.meter.server import Meter
from fleetmem.protocol.events import CapHit
from fleetmem.protocol.report import ModelSeen
from fleetmem.protocol.requests import PreflightRequest, PreflightResult
from fleetmem.protocol.spec import Mode


class _ModelsSeen(dict[str, ModelSeen]):
    def counted(self, agent: str | None, stage: str, tokens: Tokens, *, cut: bool = False) -> None:
        """A few tokens, which no agent spent."""

    def cap_hit(self, hit: CapHit) -> None:
        """The trial asks only whether the model answers at all."""

    def saw(self, stage: str, asked: str, named: str | None, width: int | None = None) -> None:
        self[EMBED if stage == EMBED else "llm"] = model_seen(None, asked, named, width)


async def try_out(trial: PreflightRequest) -> PreflightResult:
    sidecar, keyring, seen = trial.spec.sidecar, Keyring(None), _ModelsSeen()
    keyring.inject(trial.secrets)
    problems = [
        f"cannot read {reference} on the host" for reference in keyring.missing(sidecar.secret_references)
    ]
    meter = Meter(sidecar, keyring.get, seen)
    for stage in () if problems else (EMBED,) if sidecar.mode is Mode.LITE else (EMBED, "llm"):
        failure = await meter.models.probe(stage)
        if failure is None and stage != EMBED:
            failure = await meter.models.try_usual_prompt()
        if failure:
            model = sidecar.embedder if stage == EMBED else sidecar.llm
            advice = f". {failure.fix.removesuffix('.')}" if failure.fix else ""
            problems.append(f"{model.model} at {model.base_url}: {failure.reason}{advice}")
    await meter.stop()
    return PreflightResult(problems=tuple(problems), llm=seen.get("llm"), embedder=seen.get(EMBED))


if __name__ == "__main__":
    print(asyncio.run(try_out(PreflightRequest.model_validate_json(sys.stdin.read()))).model_dump_json())
