"""The demo's agents: plain clients of the gate, which send what the Hermes plugin sends."""

import json
import threading
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class DemoAgent:
    name: str
    port: int

    def say(self, text: str, *, wait: bool = False) -> None:
        turn = [{"role": "user", "content": text}, {"role": "assistant", "content": "Noted."}]
        body = {"messages": turn, "user_id": f"demo-{self.name}", "agent_id": self.name}
        self._post("add", body, {"Prefer": "wait=100"} if wait else {})

    def recall(self, query: str) -> list[str] | None:
        """The facts found, best first; None if the search was degraded."""
        search = {"query": query, "user_ids": [f"demo-{self.name}"], "agent_ids": [self.name]}
        reply = self._post("search", search, {})
        if reply.get("degraded"):
            return None
        return [hit["content"].removeprefix("Memory: ").split("\n")[0] for hit in reply["memories"]["normal"]]

    def _post(self, route: str, body: dict[str, Any], headers: dict[str, str]) -> Any:
        url = f"http://127.0.0.1:{self.port}/api/v1/{route}"
        request = urllib.request.Request(url, json.dumps(body).encode(), headers)
        with _DIRECT.open(request, timeout=120) as reply:
            return json.load(reply)


@dataclass
class RequestCounts:
    writes: int = 0
    searches: int = 0
    failed: int = 0


@contextmanager
def traffic(agents: Sequence[DemoAgent], query: str) -> Iterator[RequestCounts]:
    """One write and one search a second, by each agent in turn."""
    counts, over = RequestCounts(), threading.Event()

    def keep_talking() -> None:
        while not over.wait(1):
            agent = agents[counts.writes % len(agents)]
            counts.writes += 1
            counts.searches += 1
            try:
                agent.say(f"Errand{counts.writes} is done.")
                counts.failed += agent.recall(query) is None
            except OSError:
                counts.failed += 1

    thread = threading.Thread(target=keep_talking)
    thread.start()
    try:
        yield counts
    finally:
        over.set()
        thread.join()
