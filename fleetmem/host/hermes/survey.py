"""Reads all that decides what Hermes will load from each profile. The controller judges it."""

import json
import os
import re
import shutil
import stat
import time
from pathlib import Path
from typing import Any, TypedDict

from fleetmem.host.archive import entries
from fleetmem.host.archive.memory_files import characters_used
from fleetmem.host.call import HostError
from fleetmem.host.hermes import conversations, gateway, install, memory_hook, spooled, wiki
from fleetmem.host.hermes import keys as hermes_keys
from fleetmem.host.layout import expand

_SETTINGS = ("config.yaml", ".env", "honcho.json", "shell-hooks-allowlist.json", "fleetmem.json")
_MANAGED_DIR = re.compile(
    r"""(?m)^[ \t]*(?:export[ \t]+)?HERMES_MANAGED_DIR[ \t]*=[ \t]*["']?([^"'#\r\n]*)"""
)


class TalkSurvey(TypedDict):
    talk: dict[str, object]
    spool: dict[str, object]
    at: float
    gateway_runs: bool


class PreparedRun(TypedDict):
    home: str
    keys_file: str | None
    installation: dict[str, object]
    redirected_to: str | None  # Hermes's active profile, if that is another


def records_folder(root: str) -> Path:
    return expand(root) / "profiles"


def records(root: str) -> dict[str, object]:
    """What was last applied, by agent."""
    found = {}
    for file in sorted(records_folder(root).glob("*.json")):
        try:
            found[file.stem] = json.loads(file.read_text(encoding="utf-8"))
        except ValueError:
            raise HostError(f"{file} is damaged. Move it away, and apply again.") from None
    return found


def survey(root: str, questions: dict[str, dict[str, Any]]) -> dict[str, object]:
    modules = sorted({module for asked in questions.values() for module in asked["modules"]})
    programs = {asked["hermes"] for asked in questions.values()}
    installations = {hermes: install.installation(hermes, modules) for hermes in programs}
    profiles = {
        agent: _profile(root, agent, asked, installations[asked["hermes"]])
        for agent, asked in questions.items()
    }
    homes = {Path(profile["home"]) for profile in profiles.values()}
    for top in {expand("~/.hermes").resolve(), *(Path(profile["top"]) for profile in profiles.values())}:
        homes |= {home.resolve() for home in (top, *top.glob("profiles/*")) if os.path.isdir(home)}
    return {
        "at": time.time(),
        "user_home": str(expand("~")),
        "records": records(root),
        "profiles": profiles,
        "homes": {str(home): _home(home) for home in sorted(homes)},
    }


def talk_of(home: str) -> TalkSurvey:
    talk, runs = conversations.talk(home, 0.0), bool(gateway.running(expand(home).resolve()))
    return {"talk": talk, "spool": spooled.facts(home), "at": time.time(), "gateway_runs": runs}


def prepare_run(home: str, hermes: str | None, keys: dict[str, Any]) -> PreparedRun:
    """Deliver an agent's keys, and say how to run Hermes as that agent."""
    folder = expand(home)
    is_named = folder.parent.name == "profiles"
    active = "" if is_named else read(folder / "active_profile").get("text", "").strip()
    return {
        "home": str(folder),
        "keys_file": hermes_keys.deliver(home, **keys),
        "installation": install.installation(hermes, []),
        "redirected_to": None if active == "default" else active,
    }


def read(path: Path) -> dict[str, Any]:
    try:
        return {"text": path.read_bytes().decode()}
    except FileNotFoundError:
        return {}
    except OSError as error:
        return {"error": f"{path}: {error.strerror}"}
    except UnicodeDecodeError:
        return {"error": f"{path}: not UTF-8"}


def _home(home: Path) -> dict[str, Any]:
    files = {name: read(home / name) for name in _SETTINGS}
    named = [name.strip() for name in _MANAGED_DIR.findall(files[".env"].get("text", ""))]
    managed = Path(os.path.expandvars(named[-1]) if named and named[-1] else "/etc/hermes")
    return {
        "files": files,
        "managed_folder": str(managed),
        "managed_files": {name: read(managed / name) for name in _SETTINGS[:2]},
        "gateway": gateway.running(home),
        "unit_state": gateway.unit_state(home),
    }


def _profile(root: str, agent: str, asked: dict[str, Any], installation: object) -> dict[str, Any]:
    home = expand(asked["home"]).resolve()
    top = gateway.top_of(home)
    unit = gateway.unit_of(home)
    return {
        "home": str(home),
        "top": str(top),
        "active_profile": read(top / "active_profile").get("text", "").strip(),
        "files": {name: read(home / name) for name in asked["files"]},
        "links": {name: _link(home / name) for name in asked["links"]},
        "missing_folders": [folder for folder in asked["folders"] if not os.path.isdir(expand(folder))],
        "unreadable_memories": [
            *filter(None, (_unreadable(home, name) for name in memory_hook.FILES.values()))
        ],
        "used": {
            name: characters_used(seen["text"]) if "text" in seen else None
            for name, seen in memory_hook.look(home).items()
        },
        "wiki": _wiki(home, **asked["wiki"]),
        "unit": unit,
        "drop_in": read(Path(unit["drop_in"])) if unit else {},
        "keys": hermes_keys.compare(str(home), **asked["keys"]),
        "talk": conversations.talk(str(home), time.time() - asked["look_back"]),
        "spool": spooled.facts(str(home)),
        "has_honcho_plugin": os.path.isdir(home / "plugins/honcho"),
        "is_another_users": os.path.isdir(home) and home.stat().st_uid != os.getuid(),
        "store": conversations.last_saved(asked["store"]) if asked["store"] else None,
        "server_problem": _server_problem(asked["server"]) if asked["server"] else None,
        "installation": installation,
        "archive": entries.summary(root, agent, asked["home"]),
    }


def _wiki(home: Path, skeleton: list[str], server: str | None, job_prefix: str) -> dict[str, Any]:
    def exists(path: str) -> bool:
        as_hermes_has_it = path.replace("/_index/log.md", "/log.md")
        return os.path.lexists(expand(path)) or os.path.lexists(expand(as_hermes_has_it))

    found = {
        "missing": [path for path in wiki.fitting(skeleton) if not exists(path)],
        "server_found": server is None or shutil.which(expand(server)) is not None,
    }
    file = read(home / "cron/jobs.json")
    try:
        stored = json.loads(file.get("text", "").removeprefix("\ufeff") or "[]", strict=False)
        jobs = [
            {
                **{key: str(job.get(key) or "") for key in ("id", "name", "prompt")},
                "schedule": str(job["schedule"].get("expr")),
                "model": job.get("model"),
                "paused": not job.get("enabled", True),
                "failed": job.get("last_status") == "error",
            }
            for job in (stored["jobs"] if isinstance(stored, dict) else stored)
            if str(job.get("name")).startswith(job_prefix)
        ]
    except (ValueError, KeyError, TypeError, AttributeError):
        return found | {"jobs_error": f"{home}/cron/jobs.json is damaged"}
    return found | {"jobs": jobs, "jobs_error": file.get("error")}


def _link(path: Path) -> dict[str, Any]:
    return {
        "target": os.readlink(path) if os.path.islink(path) else None,
        "exists": os.path.lexists(path),
        "loads": os.path.isfile(path / "__init__.py"),
    }


def _unreadable(home: Path, name: str) -> str | None:
    """Judged for the profile's owner too, since this may be root, who can read anything."""
    file = home / "memories" / name
    seen = read(file)
    if "text" not in seen:
        return seen.get("error")
    owner = home.stat()
    for found in (file.parent.stat(), file.stat()):
        group_or_others = stat.S_IRGRP if found.st_gid == owner.st_gid else stat.S_IROTH
        if not found.st_mode & (stat.S_IRUSR if found.st_uid == owner.st_uid else group_or_others):
            return f"{file}: the profile's owner may not read it"
    return None


def _server_problem(url: str) -> str | None:
    import http.client
    import urllib.error
    import urllib.request

    try:
        urllib.request.urlopen(url, timeout=10).close()
    except urllib.error.HTTPError as error:  # a refusal still shows that a server is there
        return f"it answers {error.code}" if error.code >= 500 else None
    except (OSError, http.client.HTTPException) as error:
        return str(getattr(error, "reason", error))
    return None
