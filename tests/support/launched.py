"""Run by the stand-in for today's launcher. It gives Hermes 0.19.0 the later ways of loading keys and providers."""

import os
import runpy
import site
import subprocess
import sys
from functools import partial
from pathlib import Path

LATER_KEYWORDS = {
    "initialize": {"agent_identity": "default", "user_id": "a-chat-platforms-id"},
    "sync_turn": {"messages": [], "turn_author": {"name": "Sam"}},
}


def load_keys():
    """One line for each key, whose outer quotes go and whose backslashes stay."""
    import yaml

    file = Path(os.environ.get("HERMES_HOME", ""), "config.yaml")
    config = yaml.safe_load(file.read_text()) if file.exists() else {}
    source = config.get("secrets", {}).get("command", {})
    if not source.get("enabled"):
        return
    printed = subprocess.run(["sh", "-c", source["command"]], capture_output=True, text=True, timeout=3)
    for name, _, value in (line.partition("=") for line in printed.stdout.splitlines()):
        if source.get("override_existing") or name not in os.environ:
            os.environ[name] = value[1:-1] if value[0] == value[-1] and value[0] in "'\"" else value


def pass_later_keywords():
    from plugins import memory

    def load(name, earlier=memory.load_memory_provider):
        provider = earlier(name)
        for method, keywords in LATER_KEYWORDS.items():
            setattr(provider, method, partial(getattr(provider, method), **keywords))
        return provider

    memory.load_memory_provider = load


if __name__ == "__main__":
    site.addsitedir(sys.argv.pop(1))
    load_keys()
    pass_later_keywords()
    module = "hermes_cli.main"
    if sys.argv[1:2] == ["--run-module"]:
        _, module = sys.argv.pop(1), sys.argv.pop(1)
    runpy.run_module(module, run_name="__main__", alter_sys=True)
