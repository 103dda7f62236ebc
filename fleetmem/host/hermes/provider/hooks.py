"""What Hermes calls. The signatures suit 0.19.0 and later versions, which pass more by keyword."""

import json
from pathlib import Path
from typing import Any

from agent.memory_provider import MemoryProvider

from .gate import ProviderError
from .memory import Memory

SEARCH, REMEMBER = "fleetmem_search", "fleetmem_remember"
_TOOLS = {
    SEARCH: ("query", "Search your long-term memory of the user for facts, patterns and intentions."),
    REMEMBER: ("fact", "Keep one fact that the user wants remembered. Write it as a whole sentence."),
}
_NOT_THE_USER = ("cron", "subagent", "curator")


class FleetmemProvider(MemoryProvider):  # type: ignore[misc]
    name = "fleetmem"

    def is_available(self) -> bool:
        """Always: Hermes asks once, and a no would leave the whole session without memory."""
        return True

    def initialize(self, session_id: str, **given: Any) -> None:
        self._session = session_id
        self._hears_the_user = (
            given.get("agent_context", "primary") == "primary" and given.get("platform") not in _NOT_THE_USER
        )
        self.memory = Memory(Path(given["hermes_home"]))
        self.memory.send_later()  # what an earlier session left

    def on_session_switch(self, new_session_id: str, **_: Any) -> None:
        self._session = new_session_id

    def prefetch(self, query: str, **_: Any) -> str:
        return self.memory.search(query) if query.strip() else ""

    def sync_turn(self, user_content: str, assistant_content: str, *, session_id: str = "", **_: Any) -> None:
        """Hermes logs what this raises."""
        if self._hears_the_user:
            self.memory.add_turn(user_content, assistant_content or "", session_id or self._session)

    def get_tool_schemas(self) -> list[dict[str, Any]]:
        return [
            {
                "name": name,
                "description": description,
                "parameters": {"type": "object", "properties": {key: {"type": "string"}}, "required": [key]},
            }
            for name, (key, description) in _TOOLS.items()
        ]

    def handle_tool_call(self, tool_name: str, args: dict[str, Any], **_: Any) -> str:
        key = _TOOLS[tool_name][0]
        try:
            if not isinstance(text := args.get(key), str) or not text.strip():
                raise ProviderError(f"`{key}` must be some text")
            result = self._remember(text.strip()) if tool_name == REMEMBER else self.memory.search(text)
        except ProviderError as error:
            return json.dumps({"success": False, "error": str(error)})
        return json.dumps({"success": True, "result": result or "Nothing was found."}, ensure_ascii=False)

    def shutdown(self) -> None:
        self.memory.close()

    def _remember(self, fact: str) -> str:
        if not self._hears_the_user:
            raise ProviderError("only a conversation with the user adds to long-term memory")
        return "It is kept." if self.memory.add_fact(fact, self._session) else "It is in memory already."
