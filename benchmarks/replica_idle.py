"""The requests that an idle host makes to its replica in one real hour, while a controller watches it.

They are counted on the line to the S3 server. The baseline is the count for one write, just before that hour.
"""

import tempfile
import time
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.replica import fleet_with
from tests.support.s3 import Line, is_level, running_s3


def run(seconds=3600):
    with (
        tempfile.TemporaryDirectory() as scratch,
        running_s3(Path(scratch)) as s3,
        Line(s3.port) as line,
        fleet_with(Path(scratch, "fleet"), s3, line=line) as fleet,
    ):
        fleet.policies["digest"] = {"schedule": "0 0 29 2 *"}
        controller, before = fleet.start("run"), len(line.requests)
        fleet.agent("ops").store("The kettle colour is red.")
        fleet.wait_for(is_level, "the replica to be level")
        busy = len(line.requests)
        time.sleep(seconds)
        idle = len(line.requests) - busy
        assert controller.poll() is None and is_level(fleet.report())
        yield Figure(
            "requests in an idle hour", f"{idle}; {busy - before} for one write", "under 10", idle < 10
        )
