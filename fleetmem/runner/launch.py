"""Start the runner: `PYTHON -I launch.py LISTEN_FD`. PYTHON needs Hy-Memory, and not fleetmem."""

import importlib
import importlib.util
import sys
from pathlib import Path

PACKAGE = "fleetmem_runner"


def launch(listen_fd: int) -> None:
    spec = importlib.util.spec_from_file_location(PACKAGE, Path(__file__).with_name("__init__.py"))
    assert spec and spec.loader
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[PACKAGE])
    importlib.import_module(f"{PACKAGE}.main").main(listen_fd)


if __name__ == "__main__":
    if len(sys.argv) != 2 or not sys.argv[1].isdigit():
        sys.exit("usage: python -I launch.py LISTEN_FD (a node starts its runner itself)")
    launch(int(sys.argv[1]))
