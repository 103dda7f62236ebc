"""Has the host's own Hy-Memory build its extraction requests."""

import json
import tempfile
from pathlib import Path
from typing import Any

from fleetmem.host import programs
from fleetmem.host.layout import expand

_START = (
    "import sys; sys.path.insert(0, sys.argv[1]); import fleetmem_runner.prompts as p; p.main(sys.argv[2])"
)


def render(
    python: str, runner: dict[str, str], env: dict[str, str], conversations: list[Any], patience: float
) -> Any:
    """`runner` holds the runner's source files, since an unmanaged host has none."""
    with tempfile.TemporaryDirectory(prefix="fleetmem-bench-") as scratch:
        package, result = Path(scratch, "fleetmem_runner"), Path(scratch, "requests.json")
        package.mkdir()
        for name, source in runner.items():
            (package / name).write_text(source, encoding="utf-8")
        apart = {"HOME": scratch, "MEMORY_DATA_DIR": scratch, "MEMORY_LOG_DIR": scratch}
        quiet = {"MEMORY_PIPELINE_TRACE_ENABLED": "false", "ANONYMIZED_TELEMETRY": "False"}
        command = [expand(python), "-I", "-B", "-c", _START, scratch, result]
        stdin = json.dumps(conversations)
        programs.run("get Hy-Memory's prompts", command, patience, stdin, env | apart | quiet)
        return json.loads(result.read_text())
