"""One session's use of its agent's memory. It goes by the home that it is given, and by nothing else."""

import contextvars
import logging
import threading
from collections import deque
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from .gate import ProviderError, Settings
from .recall import recalled, statement_in, without_echoes, without_fenced
from .spool import Spool, new_write, send

_SEARCH_TIMEOUT = 5.0  # the gate holds a search for 4 s while a runner takes over
_LONGEST_QUERY = 2000
_LONGEST_PAUSE = 30.0
_MOST_SHOWN = 500
_REFUSALS = {
    400: "that kind of memory cannot be corrected. Forget it, and remember what is true",
    404: "no stored memory has these words. Search for it, and quote it exactly; a new one may not be stored yet",
    409: "several memories have these words. The user can choose with `fleetmem memory list`",
}
_INCOMPLETE = (
    "Long-term memory could not be searched in full just now, so it may hold more than is shown here."
)
logger = logging.getLogger(__name__)


class Memory:
    def __init__(self, home: Path) -> None:
        self._home, self._spool = home, Spool(home)
        self._shown: deque[str] = deque(maxlen=_MOST_SHOWN)
        self._closed = threading.Event()
        self._lock = threading.Lock()
        self._is_retrying = False

    def search(self, query: str) -> str:
        """Never raises: the model is told when it may be missing something."""
        try:
            settings = Settings.of(self._home)
            scope = {"user_ids": [settings.user_id], "agent_ids": [settings.agent_id]}
            asked = {"query": query.strip()[:_LONGEST_QUERY], "limit": 10, **scope}
            reply = settings.gate.post("search", asked, _SEARCH_TIMEOUT)
        except ProviderError as error:
            logger.warning("fleetmem could not recall: %s", error)
            return _INCOMPLETE
        note = _INCOMPLETE if reply.get("degraded") else ""
        found = recalled(reply.get("memories") or {}, settings.recall_characters - len(note) - bool(note))
        self._shown.extend(found.statements)
        return "\n".join(filter(None, (note, found.text)))

    def add_turn(self, said: str, answer: str, session: str) -> None:
        said, answer = without_fenced(said), without_echoes(without_fenced(answer), set(self._shown))
        if said.strip():
            turn = [{"role": "user", "content": said}, {"role": "assistant", "content": answer}]
            self._write("add", {"messages": turn}, session)

    def add_fact(self, fact: str, session: str) -> bool:
        """False if it is one that was recalled."""
        if fact.rstrip(".") in {statement.rstrip(".") for statement in list(self._shown)}:
            return False
        self._write("add_extracted", {"contents": [fact]}, session)
        return True

    def change(self, quoted: str, correction: str | None) -> None:
        """Without a correction it is forgotten. It is not spooled, since the user is told whether it was done."""
        settings, statement = Settings.of(self._home), statement_in(quoted)
        body = {"user_id": settings.user_id, "agent_id": settings.agent_id, "memory": statement}
        try:
            route, more = ("correct", {"content": correction}) if correction else ("forget", {})
            settings.gate.post(route, body | more, _SEARCH_TIMEOUT)
        except ProviderError as error:
            raise ProviderError(_REFUSALS.get(error.status or 0, str(error))) from None
        self._shown = deque(
            (each for each in self._shown if each.rstrip(".") != statement.rstrip(".")), _MOST_SHOWN
        )

    def problem(self) -> str | None:
        """What would keep its requests from being served, other than a node that is down. It spends nothing."""
        try:
            settings = Settings.of(self._home)
        except ProviderError as error:
            return str(error)
        try:
            scope = {"user_id": settings.user_id, "agent_id": settings.agent_id}
            settings.gate.post("list", scope | {"limit": 1}, _SEARCH_TIMEOUT)
        except ProviderError as error:
            return str(error) if error.status in (401, 403) else None
        return None

    def send_later(self) -> None:
        """Keeps trying in the background, until the spool is empty or the session ends."""
        with self._lock:
            was_retrying, self._is_retrying = self._is_retrying, True
        if not was_retrying:  # in this context, or Hermes would log it under another profile
            in_context = contextvars.copy_context().run
            threading.Thread(
                target=in_context, args=(self._retry,), name="fleetmem-spool", daemon=True
            ).start()

    def close(self) -> None:
        self._closed.set()

    def _write(self, route: str, text: dict[str, Any], session: str) -> None:
        """Raises only if neither the spool nor the gate has taken it."""
        settings = Settings.of(self._home)
        scope = {"user_id": settings.user_id, "agent_id": settings.agent_id, "session_id": session}
        write = new_write(route, text | scope | {"memory_at": datetime.now(UTC).isoformat()})
        try:
            self._spool.add(write)
        except ProviderError as error:
            logger.error("fleetmem cannot spool a write: %s", error)
            send(settings.gate, write)
        if problem := self._drain():
            logger.warning("fleetmem keeps a write in its spool: %s", problem)
            self.send_later()

    def _drain(self) -> ProviderError | None:
        try:
            if self._spool.files():
                self._spool.drain(Settings.of(self._home).gate)
        except ProviderError as error:
            return error
        return None

    def _retry(self) -> None:
        pause = 0.0
        while not self._closed.wait(pause):
            with self._lock:  # so that a write which fails just now is seen here, or starts another thread
                self._is_retrying = self._drain() is not None
                if not self._is_retrying:
                    return
            pause = min(2 * pause or 1.0, _LONGEST_PAUSE)
