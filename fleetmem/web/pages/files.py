"""What is no page: the metrics, and the styles and scripts."""

from functools import cache
from pathlib import Path

from fleetmem.web.visit import Document, NotFoundError, Visit

_STATIC = Path(__file__).parents[1] / "static"
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml", ".txt": "text/plain"}


def metrics(visit: Visit) -> Document:
    from fleetmem.web.metrics import render_metrics

    return Document("text/plain; version=0.0.4; charset=utf-8", render_metrics(visit.fleet_view))


def static(visit: Visit) -> Document:
    if visit["name"] not in _files():
        raise NotFoundError("The console has no such file.")
    return _files()[visit["name"]]


@cache
def _files() -> dict[str, Document]:
    return {
        str(file.relative_to(_STATIC)): Document(f"{_TYPES[file.suffix]}; charset=utf-8", file.read_bytes())
        for file in _STATIC.rglob("*")
        if file.suffix in _TYPES
    }
