"""What travels on ssh's stdin: the loader, the package of errands, and one errand with its arguments."""

import functools
import json
import threading
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import fleetmem
import fleetmem.host
from fleetmem.host.ssh_loader import MARK

# Means the same to sh, fish and csh. -I and -S keep the host's own packages out, and start faster.
REMOTE_COMMAND = "python3 -I -S -B -c 'import sys;exec(sys.stdin.buffer.readline())'"

_packing = threading.Lock()  # or each host's thread would find the cache empty, and pack its own


def payload(name: str, arguments: Mapping[str, Any]) -> bytes:
    with _packing:
        program = _program()
    return program + json.dumps([name, dict(arguments)]).encode()


@functools.cache
def _program() -> bytes:
    folder = Path(fleetmem.host.__file__).parent
    sources, packages = {"fleetmem": f"__version__ = {fleetmem.__version__!r}"}, ["fleetmem"]
    for file in sorted(folder.rglob("*.py")):
        module = ".".join(("fleetmem", "host", *file.relative_to(folder).with_suffix("").parts))
        if file.stem == "__init__":
            module = module.removesuffix(".__init__")
            packages.append(module)
        sources[module] = file.read_text(encoding="utf-8")
    loader = sources.pop("fleetmem.host.ssh_loader") + "\nserve()"
    # Any Python 3 can parse this line, so an old one gets as far as saying what it is.
    too_old = "\n" + MARK + '["old_python", "%d.%d"]\n'
    complaint = f"sys.stdout.write({too_old!a} % sys.version_info[:2])"
    first_line = f"exec({loader!a}) if sys.version_info >= (3, 11) else {complaint}"
    modules = zlib.compress(json.dumps([sources, packages]).encode(), level=1)
    return f"{first_line}\n{len(modules)}\n".encode() + modules
