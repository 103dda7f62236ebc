"""Read the log of a host's node and its runners, also when the node is down."""

import time
from collections.abc import Iterator

from fleetmem.host.node.control import read_log
from fleetmem.operations.fleet import OpenFleet


def follow(fleet: OpenFleet, host_name: str, lines: int) -> Iterator[list[str]]:
    """First the log's last lines. Then, each second and without end, those that were added."""
    link, offset = fleet.link(fleet.node_named(host_name)), None
    while True:
        found = link.remote(read_log)(link.host.root, lines, offset)
        yield found["lines"]
        offset = found["offset"]
        time.sleep(1)
