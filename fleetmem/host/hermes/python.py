"""Has Hermes's own code do something in a profile: load its provider, keep its cron jobs, write to Honcho."""

import fcntl
import json
from typing import Any

from fleetmem.host.archive.store import archive_file
from fleetmem.host.call import HostError
from fleetmem.host.hermes import keys
from fleetmem.host.hermes.install import run_inside
from fleetmem.host.layout import expand

# Reports an error's kind but never its words, which may quote a key or a memory.
_FRAME = """
import importlib, importlib.util, json, os, sys
def honcho_client():
    from plugins import memory
    if hasattr(memory, "import_provider_module"):  # Honcho is then a plugin in the home
        return memory.import_provider_module("honcho", "client")
    return importlib.import_module("plugins.memory.honcho.client")
{work}
try:
    if importlib.util.find_spec("hermes_bootstrap"):  # as each of Hermes's own programs begins
        import hermes_bootstrap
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
        honcho = honcho_client()
        config = honcho.HonchoClientConfig.from_global_config()
        honcho.get_honcho_client(config).peer(config.ai_peer).get_metadata()
    if found["available"] and name == "fleetmem":
        from agent.memory_manager import MemoryManager
        manager = MemoryManager()
        manager.add_provider(provider)
        manager.initialize_all("fleetmem-check", agent_context="check")
        found["error"] = provider.memory.problem()
        if not manager.has_tool("fleetmem_search"):
            found["error"] = "Hermes does not take the provider's tools"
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
    honcho = honcho_client()
    config = honcho.HonchoClientConfig.from_global_config()
    client = honcho.get_honcho_client(config)
    client._http.max_retries = 0
    agent, user = (client.peer(re.sub(r"[^a-zA-Z0-9_-]", "-", name)) for name in (config.ai_peer, config.peer_name))
    conclusions = (agent if config.ai_observe_others else user).conclusions_of(user.id)
    known = {conclusion.content for conclusion in conclusions.list(size=100)}
    new = [{"content": text} for text in texts if text not in known]
    for start in range(0, len(new), 100):
        conclusions.create(new[start : start + 100])
"""


def load_provider(runtime: list[str], home: str) -> object:
    """With the keys that a gateway gets."""
    return _run("load the provider", _LOAD_PROVIDER, runtime, home)


def keep_jobs(runtime: list[str], home: str, wanted: dict[str, dict[str, Any]], unwanted: list[str]) -> None:
    """`wanted` is by name, and `unwanted` holds ids."""
    _run("change the cron jobs", _KEEP_JOBS, runtime, home, wanted=wanted, unwanted=unwanted)


def blocked(runtime: list[str], home: str, texts: list[str]) -> list[bool]:
    """For each text, whether Hermes would keep it out of a prompt, as an injection."""
    return list(_run("screen the entries", _BLOCKED, runtime, home, texts=texts))


def conclude(root: str, runtime: list[str], home: str, texts: list[str]) -> None:
    """Makes each text a conclusion about the user, unless it is one already."""
    with open(archive_file(root).with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _run("write to Honcho", _CONCLUDE, runtime, home, texts=texts)


def _run(what: str, work: str, runtime: list[str], home: str, **arguments: Any) -> Any:
    variables = keys.held(home) | {"HERMES_HOME": str(expand(home))}
    code = _FRAME.format(work=work)
    found = run_inside(what, runtime, code, expand(home), 180, json.dumps(arguments), variables)
    if "error" in found:
        raise HostError(f"could not {what}: Hermes's code raised {found['error']}.")
    return found["result"]
