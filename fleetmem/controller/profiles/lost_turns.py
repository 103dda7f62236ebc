"""Finds the turns that an agent had and its gate never got, and sends them."""

import time

from fleetmem.controller.transport.link import NodeLink
from fleetmem.errors import BadInputError, CouldNotTellError
from fleetmem.hermes.saved import IN_FLIGHT, never_arrived, since_wired, still_held
from fleetmem.hermes.spec import AppliedProfile
from fleetmem.hermes.survey import Talk, Turn
from fleetmem.host.hermes import conversations
from fleetmem.host.hermes.survey import talk_of
from fleetmem.inventory.profile import Provider
from fleetmem.protocol.requests import GetArrivals


def lost_turns(link: NodeLink, applied: AppliedProfile, since: float | None = None) -> list[Turn]:
    """Without `since`, those from after fleetmem wired the profile: earlier ones may have been saved elsewhere."""
    spec = applied.spec
    if spec.provider is not Provider.HY_MEMORY:
        raise BadInputError(
            f"{spec.agent} has the provider {spec.provider}. Only hy-memory's turns can be replayed."
        )
    asking = GetArrivals(user_id=spec.user_id, agent_id=spec.agent_id, since=0.0)
    found = link.remote(talk_of, 300)(spec.home)
    talk = Talk.model_validate(found["talk"])
    if talk.error:
        raise CouldNotTellError(f"cannot read {talk.error}")
    newest = max((turn.ended_at for turn in talk.turns), default=0.0)
    time.sleep(min(max(newest + IN_FLIGHT - found["at"], 0.0), IN_FLIGHT))
    lost = never_arrived(talk.turns, link.call(asking), spec.write_turn_window)
    held = still_held(talk.turns, spec.write_turn_window) if found["gateway_runs"] else set()
    lost = [turn for turn in lost if turn.key not in held]
    return since_wired(lost, applied) if since is None else [turn for turn in lost if turn.asked_at >= since]


def resend(link: NodeLink, applied: AppliedProfile, turns: list[Turn]) -> int:
    if not turns:
        return 0
    spec, send = applied.spec, link.remote(conversations.resend, 300 + len(turns))
    return send(spec.home, [turn.key for turn in turns], spec.port, spec.user_id, spec.agent_id)
