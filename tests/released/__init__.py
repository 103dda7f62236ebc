"""What each release stored and printed, for the tests that hold today's code to it."""

from pathlib import Path

SCRATCH = Path("/tmp/fleetmem-release")  # fixed, since the files that a release writes name their own folders
