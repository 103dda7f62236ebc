"""Runs every benchmark, or those named. Each has a process of its own, so that none inherits another's memory."""

import subprocess
import sys
from pathlib import Path

known = [path.stem for path in sorted(Path(__file__).parent.glob("*.py")) if "\ndef run(" in path.read_text()]
if unknown := set(sys.argv[1:]) - set(known):
    sys.exit(f"No benchmark is named {', '.join(sorted(unknown))}. There are: {', '.join(known)}")
broken = []
for name in sys.argv[1:] or known:
    print(f"\n== {name}", flush=True)
    if subprocess.run([sys.executable, "-c", f"from benchmarks.{name} import run; run()"]).returncode:
        broken.append(name)
sys.exit(f"Did not finish: {', '.join(broken)}" if broken else 0)
