"""The hashes of the agents' tokens. They are on disk, so the gate knows its agents straight after a reboot."""

import hashlib
import hmac
import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from fleetmem.host import durable
from fleetmem.protocol.spec import HOST_FILE_PREFIX, AgentSpec, HostSpec
from fleetmem.protocol.tokens import ONLY_ITS_HASH, token_problems
from fleetmem.protocol.wire import Wire

OVERLAP = 3600.0  # how long a token still works once it has been replaced, so that its client can follow
logger = logging.getLogger(__name__)


class _Hashes(Wire):
    current: str
    previous: str = ""
    replaced_at: float = 0.0

    def accept(self, digest: str, now: float) -> bool:
        overlaps = abs(now - self.replaced_at) < OVERLAP and hmac.compare_digest(digest, self.previous)
        return overlaps or hmac.compare_digest(digest, self.current)


class _File(Wire):
    format: Literal[1] = 1
    agents: dict[str, _Hashes] = {}


class Tokens:
    def __init__(
        self, file: Path, secret: Callable[[str], str | None], clock: Callable[[], float] = time.time
    ) -> None:
        self._file, self._secret, self._clock = file, secret, clock
        self._known = self._saved = _read(file)

    def holder(self, token: str, spec: HostSpec) -> AgentSpec | None:
        self.learn(spec)  # a `host-file:` changes without a word
        digest, now = _digest(token), self._clock()
        holders = [a for a in spec.agents if (known := self._known.get(a.name)) and known.accept(digest, now)]
        # One agent's new token may be another's old one.
        return min(holders, key=lambda agent: self._known[agent.name].current != digest, default=None)

    def learn(self, spec: HostSpec) -> list[str]:
        """Takes in the tokens that the node can read now, and returns what is wrong. A bad one replaces none."""
        references = {agent.name: agent.token for agent in spec.agents if agent.token}
        tokens = {name: token for name, ref in references.items() if (token := self._secret(ref)) is not None}
        problems = token_problems(tokens)
        known = {name: hashes for name, hashes in self._known.items() if name in references}
        for name in tokens.keys() - problems.keys():
            digest, before = _digest(tokens[name]), known.get(name)
            if before is None:
                known[name] = _Hashes(current=digest)
            elif before.current != digest:
                known[name] = _Hashes(current=digest, previous=before.current, replaced_at=self._clock())
        for name in references.keys() - tokens.keys():
            # After a reboot, the hash stands in for a token that the controller has yet to send.
            is_due = name not in known and references[name] != ONLY_ITS_HASH
            if is_due or references[name].startswith(HOST_FILE_PREFIX):
                problems[name] = f"the node cannot read the token of {name}, {references[name]}"
        self._known = known
        return [*sorted(problems.values()), *self._save()]

    def _save(self) -> list[str]:
        """A full disk must not shut the agents out."""
        if self._known != self._saved:
            try:
                durable.write_file(self._file, _File(agents=self._known).model_dump_json(indent=2))
            except OSError as error:
                return [f"cannot write {self._file}: {error.strerror}"]
            self._saved = self._known
        return []


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def _read(file: Path) -> dict[str, _Hashes]:
    try:
        return _File.model_validate_json(file.read_bytes()).agents
    except FileNotFoundError:
        return {}
    except (OSError, ValidationError):
        logger.error("%s is damaged or from a newer fleetmem, so no token works until it is sent again", file)
        return {}
