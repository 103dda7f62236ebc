"""The real Hermes and its memory plugins, installed on first use."""

import os
import sys
import venv

from uv import find_uv_bin

from tests.support.tools import built_once, run_installer

PACKAGES = ("hermes-agent[mcp,anthropic]==0.19.0", "runtime-memory==4.0.1", "honcho-ai==2.2.0")
# The plugin only speaks HTTP, and its declared dependencies are the whole of Hy-Memory.
PLUGIN = "hermes-hy-memory==0.2.8"


def hermes_program():
    def build(folder):
        uv = find_uv_bin()
        install = (uv, "pip", "install", "--compile-bytecode", "-p", folder / "bin/python")
        run_installer("Hermes", uv, "venv", "--python", sys.executable, folder)
        run_installer("Hermes", *install, *PACKAGES)
        run_installer("Hermes's Hy-Memory plugin", *install, "--no-deps", PLUGIN)

    return built_once("hermes-0.19.0", build) / "bin/hermes"


def hermes_without(folder, *packages):
    """The `hermes` of a new environment, which links to all of the real one but these packages."""
    real = hermes_program()
    venv.create(folder, symlinks=True)
    (source,), (target,) = (top.glob("lib/*/site-packages") for top in (real.parents[1], folder))
    for entry in source.iterdir():
        if not entry.name.startswith(packages):
            (target / entry.name).symlink_to(entry)
    program = folder / "bin/hermes"
    program.write_text(real.read_text().replace(str(real.parent), str(program.parent)))
    program.chmod(0o755)
    return program


def installer_settings():
    """What uv needs of this environment to reach the same index and cache from a scratch HOME."""
    settings = {k: v for k, v in os.environ.items() if k.upper().startswith(("UV_", "SSL_", "XDG_C"))}
    proxies = {name: os.environ.get(name, "") for name in ("HTTP_PROXY", "HTTPS_PROXY")}
    folders = {"XDG_CONFIG_HOME": "~/.config", "XDG_CACHE_HOME": "~/.cache"}
    return {name: os.path.expanduser(path) for name, path in folders.items()} | proxies | settings
