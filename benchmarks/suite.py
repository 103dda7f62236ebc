"""Runs benchmarks in turn. Each has a process of its own, so that none inherits another's memory or crash."""

import importlib
import json
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict

from benchmarks.figures import Figure, table

TIMEOUT = 4 * 3600


def run_all(modules, timeout=TIMEOUT):
    """Prints the table, and returns the names of those that did not finish."""
    rows, broken, started = [], [], time.monotonic()
    for module in modules:
        name, began = module.rpartition(".")[2], time.monotonic()
        print(f"\n== {name}", flush=True)
        figures, trouble = _in_own_process(module, timeout)
        print(f"({time.monotonic() - began:.0f} s)", flush=True)
        rows += [(name, figure) for figure in figures]
        if trouble:
            broken.append(name)
            rows.append((name, Figure("DID NOT FINISH", trouble)))
    verdicts = [figure.met for _, figure in rows]
    print(f"\n{table(rows)}\n")
    minutes = (time.monotonic() - started) / 60
    print(f"{verdicts.count(True)} met and {verdicts.count(False)} missed, in {minutes:.1f} minutes.")
    return broken


def _in_own_process(module, timeout):
    """The figures that it gave, and why it did not finish, if it did not."""
    with tempfile.NamedTemporaryFile("r") as file:
        with subprocess.Popen([sys.executable, "-m", "benchmarks.suite", module, file.name]) as process:
            try:
                trouble = process.wait(timeout) and f"it ended with status {process.returncode}"
            except subprocess.TimeoutExpired:
                trouble = f"it was stopped after {timeout:g} s"
                _stop(process)
        figures = [Figure(**json.loads(line)) for line in file]
    return figures, trouble or (None if figures else "it gave no figure")


def _stop(process):
    process.terminate()
    try:
        process.wait(60)
    except subprocess.TimeoutExpired:
        process.kill()


def _record(module, path):
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it ends the servers that it started
    with open(path, "w") as file:
        for figure in importlib.import_module(module).run():
            print(json.dumps(asdict(figure)), file=file, flush=True)
            against = f" (target: {figure.target}): {figure.verdict}" if figure.target else ""
            print(f"{figure.measure}: {figure.result}{against}", flush=True)


if __name__ == "__main__":
    _record(*sys.argv[1:])
