"""Finds the turns that an agent had and its gate never got, and sends them."""

import time

from fleetmem.controller.transport.link import NodeLink
from fleetmem.errors import BadInputError, CouldNotTellError
from fleetmem.hermes.saved import IN_FLIGHT, never_arrived, since_wired, still_held, with_spooled
from fleetmem.hermes.spec import AppliedProfile, ProfileSpec
from fleetmem.hermes.survey import SpoolFacts, Talk, Turn
from fleetmem.host.hermes import conversations, spooled
from fleetmem.host.hermes.survey import talk_of
from fleetmem.protocol.requests import GetArrivals


def lost_turns(link: NodeLink, applied: AppliedProfile, since: float | None = None) -> list[Turn]:
    """Without `since`, those from after fleetmem wired the profile: earlier ones may have been saved elsewhere."""
    spec = applied.spec
    if not spec.provider.uses_gate:
        raise BadInputError(
            f"{spec.agent} has the provider {spec.provider}. Only the turns of fleetmem and hy-memory can be replayed."
        )
    asking = GetArrivals(user_id=spec.user_id, agent_id=spec.agent_id, since=0.0)
    found = link.remote(talk_of, 300)(spec.home)
    talk, spool = Talk.model_validate(found["talk"]), SpoolFacts.model_validate(found["spool"])
    if talk.error or spool.error:
        raise CouldNotTellError(spool.error or f"cannot read {talk.error}")
    newest = max((turn.ended_at for turn in talk.turns), default=0.0)
    time.sleep(min(max(newest + IN_FLIGHT - found["at"], 0.0), IN_FLIGHT))
    if newest + IN_FLIGHT > found["at"]:  # that turn may only now have reached the spool
        spool = SpoolFacts.model_validate(link.remote(spooled.facts)(spec.home))
    lost = never_arrived(talk.turns, with_spooled(link.call(asking), spool), spec.write_turn_window)
    held = still_held(talk.turns, spec.write_turn_window) if found["gateway_runs"] else set()
    lost = [turn for turn in lost if turn.key not in held]
    return since_wired(lost, applied) if since is None else [turn for turn in lost if turn.asked_at >= since]


def resend(link: NodeLink, applied: AppliedProfile, turns: list[Turn]) -> int:
    """Also what waits in its spool. Each write keeps its own time."""
    spec, keys = applied.spec, [turn.key for turn in turns]
    sent, send = send_spool(link, spec), link.remote(conversations.resend, 300 + len(turns))
    if keys:
        sent += send(spec.home, keys, spec.port, spec.user_id, spec.agent_id, spec.token_file)
    return sent


def send_spool(link: NodeLink, spec: ProfileSpec) -> int:
    """A one-shot run of Hermes leaves no process behind to do it."""
    return link.remote(spooled.send, 300)(spec.home, spec.port, spec.token_file)
