"""What Hermes calls. The signatures suit 0.19.0 and later versions, which pass more by keyword."""

import json
from pathlib import Path
from typing import Any

from agent.memory_provider import MemoryProvider

from .gate import ProviderError
from .memory import Memory

SEARCH, REMEMBER, CORRECT, FORGET = (
    "fleetmem_search",
    "fleetmem_remember",
    "fleetmem_correct",
    "fleetmem_forget",
)
_QUOTE = "Give as `memory` its sentence, word for word as it was recalled."
_TOOLS = {
    SEARCH: (["query"], "Search your long-term memory of the user for facts, patterns and intentions."),
    REMEMBER: (["fact"], "Keep one fact that the user wants remembered. Write it as a whole sentence."),
    CORRECT: (
        ["memory", "fact"],
        f"Replace one memory when the user says that it is wrong. {_QUOTE} Give as `fact` what is true.",
    ),
    FORGET: (["memory"], f"Forget one memory for good, only when the user asks you to. {_QUOTE}"),
}
_NOT_THE_USER = ("cron", "subagent", "curator")


class FleetmemProvider(MemoryProvider):  # type: ignore[misc]
    name = "fleetmem"

    def is_available(self) -> bool:
        """Always: Hermes asks once, and a no would leave the whole session without memory."""
        return True

    def initialize(self, session_id: str, **given: Any) -> None:
        self._session, self._was_asked_to_forget = session_id, False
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
        """Hermes logs what this raises. A turn that asks to forget a fact names it, and would teach it again."""
        skipped, self._was_asked_to_forget = self._was_asked_to_forget, False
        if self._hears_the_user and not skipped:
            self.memory.add_turn(user_content, assistant_content or "", session_id or self._session)

    def get_tool_schemas(self) -> list[dict[str, Any]]:
        return [
            {
                "name": name,
                "description": description,
                "parameters": {
                    "type": "object",
                    "properties": {key: {"type": "string"} for key in keys},
                    "required": keys,
                },
            }
            for name, (keys, description) in _TOOLS.items()
        ]

    def handle_tool_call(self, tool_name: str, args: dict[str, Any], **_: Any) -> str:
        try:
            for key in _TOOLS[tool_name][0]:
                if not isinstance(args.get(key), str) or not args[key].strip():
                    raise ProviderError(f"`{key}` must be some text")
            result = self._use(tool_name, *(args[key].strip() for key in _TOOLS[tool_name][0]))
        except ProviderError as error:
            return json.dumps({"success": False, "error": str(error)})
        return json.dumps({"success": True, "result": result or "Nothing was found."}, ensure_ascii=False)

    def shutdown(self) -> None:
        self.memory.close()

    def _use(self, tool: str, text: str, correction: str | None = None) -> str:
        if tool == SEARCH:
            return self.memory.search(text)
        if not self._hears_the_user:
            raise ProviderError("only a conversation with the user changes long-term memory")
        if tool == REMEMBER:
            return "It is kept." if self.memory.add_fact(text, self._session) else "It is in memory already."
        self._was_asked_to_forget |= tool == FORGET
        self.memory.change(text, correction)
        return "It is corrected." if correction else "It is forgotten."
