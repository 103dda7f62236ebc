"""Runs every benchmark, or those named. It exits with 1 if one did not finish; a missed target is only reported."""

import sys
from pathlib import Path

from benchmarks.suite import run_all

known = [path.stem for path in sorted(Path(__file__).parent.glob("*.py")) if "\ndef run(" in path.read_text()]
if unknown := set(sys.argv[1:]) - set(known):
    sys.exit(f"No benchmark is named {', '.join(sorted(unknown))}. There are: {', '.join(known)}")
broken = run_all([f"benchmarks.{name}" for name in sys.argv[1:] or known])
sys.exit(f"Did not finish: {', '.join(broken)}" if broken else 0)
