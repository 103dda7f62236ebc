"""Whose memories a request may touch. Pure.

Hy-Memory keeps users apart, and not the agents of one user. So a token reaches a user id, which `validate` makes
sure that no other agent has. Once a host has a token, ids are compared with the inventory's to the letter:
Hy-Memory trims some of them, and takes a missing one for all.
"""

from collections.abc import Collection
from dataclasses import dataclass

from fleetmem.node.gate.admission import RefusedError
from fleetmem.protocol.spec import AgentSpec, HostSpec


class DeniedError(RefusedError):
    pass


@dataclass(frozen=True)
class Reach:
    agents: tuple[AgentSpec, ...] | None = None  # None reaches everything, as on a host with no token
    holder: AgentSpec | None = None  # of the request's token
    guarded_users: frozenset[str] = frozenset()

    @property
    def is_limited(self) -> bool:
        return self.agents is not None

    def require(
        self, user_ids: Collection[object], agent_ids: Collection[object] = (), sessions: Collection[str] = ()
    ) -> None:
        """Raises unless the request names users, and every id that it names is within reach."""
        if self.agents is None:
            return
        named = [agent for agent in self.agents if agent.user_id in list(user_ids)]
        users, agents = [agent.user_id for agent in named], [agent.agent_id for agent in named]
        if not (named and all(one in users for one in user_ids) and all(one in agents for one in agent_ids)):
            raise self._denial()
        # Hy-Memory pastes a namespace's ids into a query of the graph.
        if any(mark in session for session in sessions for mark in "'\\"):
            raise RefusedError("on a host with tokens, a session id cannot hold ' or \\")

    def may_park(self, user_id: str | None) -> bool:
        """A write for no agent's namespace touches no memory, and is kept for the operator."""
        return self.holder is None and user_id not in self.guarded_users

    def _denial(self) -> DeniedError:
        if self.holder:
            return DeniedError(f"this token reaches only the memories of {self.holder.name}", 403)
        return _needs_token()


def reach_of(spec: HostSpec, holder: AgentSpec | None, *, from_afar: bool) -> Reach:
    """`from_afar` is for a request to one of the host's `listen` addresses."""
    if holder:
        return Reach((holder,), holder)
    if from_afar:
        raise _needs_token()
    guarded = frozenset(agent.user_id for agent in spec.agents if agent.token)
    if not guarded:
        return Reach()
    return Reach(tuple(agent for agent in spec.agents if agent.user_id not in guarded), None, guarded)


def _needs_token() -> DeniedError:
    return DeniedError(
        "this needs an agent's token, as `Authorization: Bearer TOKEN` or in /t/TOKEN/...", 401
    )
