"""The cron lines and timers that start or digest a sidecar. Their text may hold keys, and stays on the host."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_CRON_LINE = re.compile(r"\s*(@\w+|[\d*]\S*(?:\s+\S+){4})\s+(.*)")
_PATH = re.compile(r"(?:~|\$HOME|\$\{HOME\}|%h)?/[\w./@+-]+")
_DIGESTS = re.compile(r"\.(digest|evolve)\(")
_LARGEST_SCRIPT = 1 << 16


@dataclass(frozen=True)
class Job:
    name: str
    stop: str
    text: str  # Its command, and the scripts that the command names.


def jobs_for(port: int | None, unit: str | None) -> list[dict[str, Any]]:
    found = [judge(job, port, unit) for job in (*_cron_jobs(), *_timers())]
    return [job for job in found if job["starts"] or job["digests"]]


def judge(job: Job, port: int | None, unit: str | None) -> dict[str, Any]:
    ports = set(map(int, re.findall(r"(?:--port[ =]|HY_MEMORY_SERVER_PORT=)[\"']?(\d+)", job.text)))
    is_for_another = port is not None and bool(ports) and port not in ports
    starts_unit = unit and re.search(
        rf"systemctl.*start\s+{re.escape(unit.removesuffix('.service'))}(\.service)?(?![\w.@-])", job.text
    )
    return {
        "name": job.name,
        "stop": job.stop,
        "starts": bool(starts_unit or ("hy_memory.server" in job.text and not is_for_another)),
        "digests": bool("hy_memory" in job.text and _DIGESTS.search(job.text) and not is_for_another),
    }


def cron_jobs(table: str, where: str, edit: str) -> Iterator[Job]:
    for number, line in enumerate(table.splitlines(), 1):
        if entry := _CRON_LINE.fullmatch(line):
            name = f"line {number} of {where} ({' '.join(entry[1].split())})"
            yield Job(name, f"{edit}  # remove line {number}", _with_scripts(entry[2]))


def _cron_jobs() -> Iterator[Job]:
    if crontab := shutil.which("crontab"):
        listed = subprocess.run([crontab, "-l"], input="", capture_output=True, text=True, errors="replace")
        yield from cron_jobs(listed.stdout, "the crontab", "crontab -e")
    for file in (Path("/etc/crontab"), *sorted(Path("/etc/cron.d").glob("*"))):
        yield from cron_jobs(_script(file), str(file), f"sudoedit {shlex.quote(str(file))}")


def _timers() -> Iterator[Job]:
    scopes = {
        Path.home() / ".config/systemd/user": "systemctl --user",
        Path("/etc/systemd/system"): "sudo systemctl",
    }
    for folder, systemctl in scopes.items():
        for timer in sorted(folder.glob("*.wants/*.timer")):
            service = _script(folder / f"{timer.stem}.service")
            stop = f"{systemctl} disable --now {shlex.quote(timer.name)}"
            yield Job(f"the timer {timer.name}", stop, _with_scripts(service))


def _with_scripts(text: str, depth: int = 2) -> str:
    """A shell script that runs a Python script is as deep as these go."""
    if depth == 0:
        return text
    paths = dict.fromkeys(re.sub(r"^[^/]+", lambda _: str(Path.home()), path) for path in _PATH.findall(text))
    named = (Path(path) for path in paths if path.endswith((".py", ".sh")) or os.access(path, os.X_OK))
    return "\n".join([text, *(_with_scripts(_script(path), depth - 1) for path in named)])


def _script(file: Path) -> str:
    if not (os.path.isfile(file) and os.access(file, os.R_OK)) or file.stat().st_size > _LARGEST_SCRIPT:
        return ""
    content = file.read_bytes()
    return "" if b"\0" in content else content.decode(errors="replace")
