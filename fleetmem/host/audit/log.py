"""What a stock sidecar's main log says. It holds memories' text, so only known phrases are taken from it."""

import re
import time
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any

_MOST_BYTES = 16 << 20
_STAMP = "%Y-%m-%d %H:%M:%S"
_LINE = rb"(?m)^(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d) \[%b\] \[[^\]\n]*\] hy_memory[\w.]*: %b"
_STARTING = b"Initializing HyMemoryClient"
_BOOT = re.compile(_LINE % (b"INFO", _STARTING + rb": mode=(lite|pro|ultra)"))
_SETTINGS = {
    "embedder": re.compile(_LINE % (b"INFO", rb"EmbedService initialized, model=(\S+)")),
    "vector_store": re.compile(_LINE % (b"INFO", rb"\[init\] VectorStore ready: provider=(\w+)")),
    "collection": re.compile(_LINE % (b"INFO", rb"\[init\] VectorStore ready: \S+ collection=(\S+)")),
    "graph_store": re.compile(_LINE % (b"INFO", rb"\[init\] GraphStore ready: provider=(\w+)")),
}
_TROUBLES = {
    "locked_out_at": b"Could not set lock on file",
    "old_graph_at": b"Cannot find property source",
}
_COMPLAINT = re.compile(_LINE % (b"(?:WARNING|ERROR)", b""))
_SEARCH_DONE = re.compile(_LINE % (b"INFO", rb"\[search\] done: (\d+) results"))
_SEARCH_FAILED = re.compile(
    _LINE % (b"(?:WARNING|ERROR)", rb"[^'\n]{0,40}(?:vector search|semantic search|\.read) failed")
)
_REQUEST_ID = re.compile(rb"\] \[(.*?)\]")
_BOOT_BYTES = 16 << 10
_LONGEST_BOOT = 600


def read_log(file: Path, started_at: float) -> dict[str, Any]:
    """The settings that the process logged as it started, when known troubles were last logged, and its searches."""
    today = _tail(file)
    # The log is rotated at midnight, and a digest script logs its own start in the same file.
    start_day = _tail(file.with_name(f"{file.name}.{time.strftime('%Y-%m-%d', time.localtime(started_at))}"))
    troubles = {name: _last_complaint(today, phrase) for name, phrase in _TROUBLES.items()}
    day_before = max(file.parent.glob(f"{file.name}.????-??-??"), default=file)
    searches = _searches(today, started_at) or _searches(_tail(day_before), started_at)
    return {**(_boot(start_day, started_at) or _boot(today, started_at)), **troubles, "searches": searches}


def _searches(text: bytes, started_at: float) -> dict[str, Any]:
    """A search that failed is also logged as done, under the same request id."""
    since = time.strftime(_STAMP, time.localtime(started_at - 1)).encode()
    failures = [line for line in _lines(text, b" failed", _SEARCH_FAILED) if line[1] >= since]
    done = [line for line in _lines(text, b"[search] done", _SEARCH_DONE) if line[1] >= since]
    # By request: the number of results, or None if it failed.
    results: dict[bytes, int | None] = {}
    for line in sorted([*failures, *done], key=lambda line: line.start()):
        request = _REQUEST_ID.findall(line[0])[0]
        results.setdefault(request, int(line[2]) if line.re is _SEARCH_DONE else None)
    if not results:
        return {}
    newest_first = list(reversed(results.values()))
    return {
        "count": len(results),
        "failed_in_a_row": len(list(takewhile(lambda found: found is None, newest_first))),
        "empty_in_a_row": len(list(takewhile(lambda found: not found, newest_first))),
        "failed_at": _epoch(failures[-1][1]) if failures else None,
    }


def _boot(text: bytes, started_at: float) -> dict[str, str]:
    for boot in _lines(text, _STARTING, _BOOT):
        if -1 <= _epoch(boot[1]) - started_at <= _LONGEST_BOOT:
            following = text[boot.end() : boot.end() + _BOOT_BYTES].partition(_STARTING)[0]
            found = {name: pattern.search(following) for name, pattern in _SETTINGS.items()}
            settings = {name: match[2].decode(errors="replace") for name, match in found.items() if match}
            return {"mode": boot[2].decode(), **settings}
    return {}


def _last_complaint(text: bytes, phrase: bytes) -> float | None:
    stamps = [complaint[1] for complaint in _lines(text, phrase, _COMPLAINT)]
    return _epoch(stamps[-1]) if stamps else None


def _lines(text: bytes, phrase: bytes, pattern: re.Pattern[bytes]) -> Iterator[re.Match[bytes]]:
    """The lines that hold the phrase and fit the pattern. Finding the phrase first is far quicker."""
    for place in re.finditer(re.escape(phrase), text):
        if line := pattern.match(text, text.rfind(b"\n", 0, place.start()) + 1):
            yield line


def _tail(file: Path) -> bytes:
    try:
        with file.open("rb") as log:
            log.seek(max(file.stat().st_size - _MOST_BYTES, 0))
            return log.read()
    except FileNotFoundError:
        return b""


def _epoch(stamp: bytes) -> float:
    return time.mktime(time.strptime(stamp.decode(), _STAMP))
