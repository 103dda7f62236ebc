"""What a migration will take, from the host's own recent writes where it has any. Pure."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from fleetmem.protocol.events import Usage
from fleetmem.protocol.imports import Form
from fleetmem.protocol.spec import Mode, SidecarSpec

_FACTS_A_CALL = 5  # at most 8; fewer where neighbours in time are about one thing
_SECONDS_A_CALL = 10.0
_TOKENS_A_CALL = (3000, 600)  # in and out
_SECONDS_TO_EMBED = 0.05  # and to store, for one memory


@dataclass(frozen=True)
class Estimate:
    llm_calls: int
    seconds: float
    input_tokens: int
    output_tokens: int
    cost: float | None  # None where no price is set
    measured: bool  # False if the host has no recent writes, and typical figures stand in


def estimate(
    kept: Mapping[Form, int], sidecar: SidecarSpec, usage: Sequence[Usage], write_seconds: Sequence[float]
) -> Estimate:
    """`write_seconds` are those of writes that made two calls: an extraction and a reconciliation."""
    calls = math.ceil(kept.get(Form.FACT, 0) / _FACTS_A_CALL) + 2 * kept.get(Form.TURN, 0)
    calls = 0 if sidecar.mode is Mode.LITE else calls
    seen = [row for row in usage if row.stage == "reconcile" and row.calls]
    each: tuple[float, float] = _TOKENS_A_CALL
    if made := sum(row.calls for row in seen):
        each = (sum(row.input_tokens for row in seen) / made, sum(row.output_tokens for row in seen) / made)
    tokens_in, tokens_out = (round(tokens * calls) for tokens in each)
    a_call = median(write_seconds) / 2 if write_seconds else _SECONDS_A_CALL
    price = sidecar.llm.price
    return Estimate(
        llm_calls=calls,
        seconds=round(calls * a_call + sum(kept.values()) * _SECONDS_TO_EMBED, 1),
        input_tokens=tokens_in,
        output_tokens=tokens_out,
        cost=round((tokens_in * price.input + tokens_out * price.output) / 1e6, 4) if price else None,
        measured=bool(seen and write_seconds),
    )
