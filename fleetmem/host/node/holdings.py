"""The file that says whether a host's bank holds memories. The node keeps it, and a recovery writes the first."""

from typing import Any

from fleetmem.host.layout import Layout
from fleetmem.host.node import records


def read(root: str) -> dict[str, Any] | None:
    return records.read(Layout(root).holdings)


def write(root: str, record: dict[str, Any]) -> None:
    records.write(Layout(root).holdings, record)
