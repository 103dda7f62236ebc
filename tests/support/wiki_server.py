"""The real filesystem MCP server, as `npx` runs it, but from a cache that was filled beforehand."""

import os
import subprocess

from fleetmem.hermes.wiki import FILESYSTEM_SERVER
from tests.support.tools import apt_program, built_once, run_installer


def let_npx_work_offline(user_home):
    npx = apt_program("npx", "npm")

    def build(folder):
        folder.mkdir()
        env = os.environ | {"npm_config_cache": str(folder / "cache")}
        run_installer("the filesystem MCP server", npx, *FILESYSTEM_SERVER[1:], folder, env=env)

    cache = built_once(f"mcp-filesystem-{FILESYSTEM_SERVER[-1].rpartition('@')[2]}", build) / "cache"
    asked = [npx.with_name("npm"), "config", "get", "registry"]  # the cache is filed by it
    registry = subprocess.run(asked, capture_output=True, text=True, check=True).stdout.strip()
    (user_home / ".npmrc").write_text(
        f"cache={cache}\nregistry={registry}\noffline=true\nupdate-notifier=false\n"
    )
