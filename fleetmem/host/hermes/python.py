"""Has Hermes's own code do something in a profile: load its provider, keep its cron jobs, write to Honcho."""

import fcntl
import json
import os
import pwd
from typing import Any

from fleetmem.host.archive.store import archive_file
from fleetmem.host.call import HostError
from fleetmem.host.hermes import keys
from fleetmem.host.layout import expand
from fleetmem.host.system import programs

# Reports an error's kind but never its words, which may quote a key or a memory.
_FRAME = """
import json, os, sys
{work}
try:
    from hermes_cli.env_loader import load_hermes_dotenv
    load_hermes_dotenv()
    found = {{"result": work(**json.load(sys.stdin))}}
except Exception as error:
    found = {{"error": type(error).__name__}}
print("\\n" + json.dumps(found), flush=True)
os._exit(0)
"""
_LOAD_PROVIDER = """
def work():
    from hermes_cli.config import load_config
    from plugins.memory import load_memory_provider
    name = (load_config().get("memory") or {}).get("provider") or ""
    provider = name and load_memory_provider(name)
    found = {"provider": name, "available": bool(provider and provider.is_available())}
    if found["available"] and name == "honcho":
        from plugins.memory.honcho.client import HonchoClientConfig, get_honcho_client
        config = HonchoClientConfig.from_global_config()
        get_honcho_client(config).peer(config.ai_peer).get_metadata()
    return found
"""
_KEEP_JOBS = """
def work(wanted, unwanted):
    from cron import jobs
    for job in jobs.list_jobs(include_disabled=True):
        if job["id"] in unwanted:
            jobs.remove_job(job["id"])
        elif job["name"] in wanted:
            jobs.update_job(job["id"], wanted.pop(job["name"]))
    for job in wanted.values():
        jobs.create_job(**job)
"""
_BLOCKED = """
def work(texts):
    from tools.threat_patterns import scan_for_threats
    return [bool(scan_for_threats(text, scope="strict")) for text in texts]
"""
# Honcho takes no idempotency key, so what it has is read first. Its client would repeat a POST unasked.
_CONCLUDE = """
def work(texts):
    import re
    from plugins.memory.honcho.client import HonchoClientConfig, get_honcho_client
    config = HonchoClientConfig.from_global_config()
    client = get_honcho_client(config)
    client._http.max_retries = 0
    agent, user = (client.peer(re.sub(r"[^a-zA-Z0-9_-]", "-", name)) for name in (config.ai_peer, config.peer_name))
    conclusions = (agent if config.ai_observe_others else user).conclusions_of(user.id)
    known = {conclusion.content for conclusion in conclusions.list(size=100)}
    new = [{"content": text} for text in texts if text not in known]
    for start in range(0, len(new), 100):
        conclusions.create(new[start : start + 100])
"""


def load_provider(python: str, home: str) -> object:
    """With the keys that a gateway gets."""
    return _run("load the provider", _LOAD_PROVIDER, python, home)


def keep_jobs(python: str, home: str, wanted: dict[str, dict[str, Any]], unwanted: list[str]) -> None:
    """`wanted` is by name, and `unwanted` holds ids."""
    _run("change the cron jobs", _KEEP_JOBS, python, home, wanted=wanted, unwanted=unwanted)


def blocked(python: str, home: str, texts: list[str]) -> list[bool]:
    """For each text, whether Hermes would keep it out of a prompt, as an injection."""
    return list(_run("screen the entries", _BLOCKED, python, home, texts=texts))


def conclude(root: str, python: str, home: str, texts: list[str]) -> None:
    """Makes each text a conclusion about the user, unless it is one already."""
    with open(archive_file(root).with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _run("write to Honcho", _CONCLUDE, python, home, texts=texts)


def _run(what: str, work: str, python: str, home: str, **arguments: Any) -> Any:
    environment = {name: os.environ[name] for name in ("HOME", "PATH", "LANG") if name in os.environ}
    environment |= keys.held(home)
    environment |= {"HERMES_HOME": str(expand(home)), "HERMES_DISABLE_LAZY_INSTALLS": "1"}
    # Hermes makes files as it loads, and takes those of root for empty.
    owner = expand(home).stat() if os.getuid() == 0 else None
    if owner and owner.st_uid:  # Hermes looks for settings in HOME too, and may not enter root's
        homes = (user.pw_dir for user in pwd.getpwall() if user.pw_uid == owner.st_uid)
        environment["HOME"] = next(homes, environment["HERMES_HOME"])
    command = [python, "-c", _FRAME.format(work=work)]
    output = programs.run(what, command, 180, json.dumps(arguments), environment, owner)
    found = json.loads(output.splitlines()[-1])
    if "error" in found:
        raise HostError(f"could not {what}: Hermes's code raised {found['error']}.")
    return found["result"]
