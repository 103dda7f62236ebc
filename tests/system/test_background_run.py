"""The suite also passes as a shell's background job, which starts with SIGINT ignored."""

import signal
import subprocess
import sys
from pathlib import Path


def test_a_program_that_a_test_starts_can_be_interrupted():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as program:
        program.send_signal(signal.SIGINT)
    assert program.returncode == -signal.SIGINT


def test_that_holds_in_a_background_job():
    test = f"{__file__}::{test_a_program_that_a_test_starts_can_be_interrupted.__name__}"
    in_background = ["sh", "-c", '"$@" & wait $!', "sh"]
    done = subprocess.run(
        [*in_background, sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", test],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
