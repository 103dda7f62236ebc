"""A crash leaves no key and no memory on the disk."""

import subprocess
import sys

START_AND_LOOK = """
import os, sys
from fleetmem.node.__main__ import main

main(sys.argv[1])
os.system("cat /proc/self/coredump_filter")
"""


def test_what_a_node_starts_gives_a_crash_reporter_none_of_its_memory(tmp_path):
    assert int(subprocess.check_output([sys.executable, "-c", START_AND_LOOK, tmp_path]), 16) == 0
