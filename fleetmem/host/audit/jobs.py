"""The scheduled jobs that start or digest a sidecar. Their text may hold keys, and stays on the host."""

import json
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from fleetmem.host.audit.discovery import DEFAULT_PORT

_CRON_LINE = re.compile(r"\s*(@\w+|[\d*]\S*(?:\s+\S+){4})\s+(.*)")
_PATH = re.compile(r"(?:~|\$HOME|\$\{HOME\}|%h)?/[\w./@+-]+")
_DIGESTS = re.compile(r"\.(digest|evolve)\(")
_RELATIVE_SCRIPT = re.compile(r"(?<![\w./@+~}-])[\w.][\w./@+-]*\.(?:py|sh)\b")
_VARIABLE = re.compile(r"(?m)^[ \t]*(\w+)[ \t]*=.*")
_COMMENT = re.compile(r"(?m)^[ \t]*#.*")
_STOCK_ROUTE = re.compile(
    r"/(healthz?|info|api(/v1(/(add|add_extracted|search|list|delete_all|status|metrics|user_profile|memories.*))?)?)?/?"
)
_DIGEST_WORD = re.compile(r"digest|evol[uv]|consolidat|system_?2|\bs2\b|sweep", re.IGNORECASE)
# A path that is joined to a base URL: after a variable, a closing brace or a quote. A file's would have a dot.
_JOINED_ROUTE = re.compile(r"""(?:\$(?!HOME)\w+|(?<!HOME)\}|["'])(/[\w/-]++)(?!\.)""")
_LARGEST_SCRIPT = 1 << 16
_LARGEST_JOB_LIST = 1 << 24


@dataclass(frozen=True)
class FoundJob:
    name: str
    stop: str
    text: str  # Its command, and the scripts that the command names.


class JudgedJob(TypedDict):
    name: str
    stop: str
    starts: bool
    digests: bool
    calls_added_route: bool


def jobs_for(port: int | None, unit: str | None) -> list[JudgedJob]:
    found = [judge(job, port, unit) for job in (*_cron_jobs(), *_timers(), *_hermes_jobs())]
    return [job for job in found if job["starts"] or job["digests"] or job["calls_added_route"]]


def judge(job: FoundJob, port: int | None, unit: str | None) -> JudgedJob:
    ports = set(map(int, re.findall(r"(?:--port[ =]|HY_MEMORY_SERVER_PORT=)[\"']?(\d+)", job.text)))
    is_for_another = port is not None and bool(ports) and port not in ports
    starts_unit = unit and re.search(
        rf"systemctl.*start\s+{re.escape(unit.removesuffix('.service'))}(\.service)?(?![\w.@-])", job.text
    )
    routes = _added_routes(job.text, port or DEFAULT_PORT)
    in_process = "hy_memory" in job.text and _DIGESTS.search(job.text) and not is_for_another
    return {
        "name": job.name,
        "stop": job.stop,
        "starts": bool(starts_unit or ("hy_memory.server" in job.text and not is_for_another)),
        "digests": bool(in_process or any(map(_DIGEST_WORD.search, routes))),
        "calls_added_route": bool(routes),
    }


def _added_routes(text: str, port: int) -> list[str]:
    """The routes that it calls on the sidecar, and that the stock server does not have."""
    routes = [route for route in re.findall(rf":{port}(/[\w/-]*)", text) if not _STOCK_ROUTE.fullmatch(route)]
    names_no_port = not re.search(r"(localhost|\.\d+):\d", text)
    if re.search(rf"\b{port}\b", text) or (names_no_port and "HY_MEMORY_SERVER" in text):
        routes += filter(_DIGEST_WORD.search, _JOINED_ROUTE.findall(text))
    return routes


def cron_jobs(table: str, where: str, edit: str) -> Iterator[FoundJob]:
    for number, line in enumerate(table.splitlines(), 1):
        if entry := _CRON_LINE.fullmatch(line):
            name = f"line {number} of {where} ({' '.join(entry[1].split())})"
            text = _with_scripts(entry[2])
            used = [line[0] for line in _VARIABLE.finditer(table) if re.search(rf"\b{line[1]}\b", text)]
            yield FoundJob(name, f"{edit}  # remove line {number}", "\n".join([text, *used]))


def _cron_jobs() -> Iterator[FoundJob]:
    if crontab := shutil.which("crontab"):
        listed = subprocess.run([crontab, "-l"], input="", capture_output=True, text=True, errors="replace")
        yield from cron_jobs(listed.stdout, "the crontab", "crontab -e")
    for file in (Path("/etc/crontab"), *sorted(Path("/etc/cron.d").glob("*"))):
        yield from cron_jobs(_script(file), str(file), f"sudoedit {shlex.quote(str(file))}")
    for file in sorted(Path("/etc").glob("cron.*ly/*")):
        if os.access(file, os.X_OK):
            yield FoundJob(str(file), f"sudo chmod -x {shlex.quote(str(file))}", _with_scripts(_script(file)))


def _timers() -> Iterator[FoundJob]:
    scopes = {
        Path.home() / ".config/systemd/user": "systemctl --user",
        Path("/etc/systemd/system"): "sudo systemctl",
    }
    for folder, systemctl in scopes.items():
        for timer in sorted(folder.glob("*.wants/*.timer")):
            named = re.search(r"(?m)^Unit=(\S+)", _script(timer))
            service = _script(folder / (named[1] if named else f"{timer.stem}.service"))
            stop = f"{systemctl} disable --now {shlex.quote(timer.name)}"
            yield FoundJob(f"the timer {timer.name}", stop, _with_scripts(service))


def _hermes_jobs() -> Iterator[FoundJob]:
    root = Path.home() / ".hermes"
    for home in (root, *sorted(root.glob("profiles/*"))):
        try:
            stored = json.loads(_script(home / "cron/jobs.json", _LARGEST_JOB_LIST) or "[]", strict=False)
            jobs = [dict(job) for job in (stored["jobs"] if isinstance(stored, dict) else stored)]
        except (ValueError, KeyError, TypeError):  # Hermes runs no job from such a file either.
            continue
        for job in (job for job in jobs if job.get("enabled", True)):
            script = _script(home / "scripts" / os.path.expanduser(str(job.get("script") or "")))
            stop = f"HERMES_HOME={shlex.quote(str(home))} hermes cron pause {shlex.quote(str(job.get('id')))}"
            yield FoundJob(
                f"the job {job.get('id')} in {home}", stop, _with_scripts(f"{job.get('prompt')}\n{script}")
            )


def _with_scripts(text: str, depth: int = 2) -> str:
    """A shell script that runs a Python script is as deep as these go."""
    text = _COMMENT.sub("", text)
    if depth == 0:
        return text
    paths = dict.fromkeys(re.sub(r"^[^/]+", lambda _: str(Path.home()), path) for path in _PATH.findall(text))
    named = [Path(path) for path in paths if path.endswith((".py", ".sh")) or os.access(path, os.X_OK)]
    folders = [Path.home(), *filter(os.path.isdir, named)]  # where a job starts, and where it may have gone
    named += [folder / name for name in dict.fromkeys(_RELATIVE_SCRIPT.findall(text)) for folder in folders]
    return "\n".join([text, *(_with_scripts(_script(path), depth - 1) for path in named)])


def _script(file: Path, largest: int = _LARGEST_SCRIPT) -> str:
    if not (os.path.isfile(file) and os.access(file, os.R_OK)) or file.stat().st_size > largest:
        return ""
    content = file.read_bytes()
    return "" if b"\0" in content else content.decode("utf-8-sig", errors="replace")
