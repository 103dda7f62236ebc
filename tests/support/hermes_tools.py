"""The real Hermes and its memory plugins, installed on first use."""

import os
import shlex
import sys
import venv
from pathlib import Path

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


def hermes_behind_a_launcher(folder):
    """A stand-in for what Hermes's installer leaves: a script around a bare Python, and no environment beside it.

    The code is that of 0.19.0, with the files by which a later version is known, and without Honcho.
    """
    (source,) = hermes_program().parents[1].glob("lib/*/site-packages")
    packages, program = folder / "installs/packages", folder / "bin/hermes"
    changed = {
        "hermes_cli/__init__.py": (source / "hermes_cli/__init__.py").read_text().replace("0.19.0", "0.22.0"),
        "hermes_cli/gateway_multiplex_mode.py": "",
        "agent/secret_sources/command.py": "",
    }
    left_out = {*changed, "plugins/memory/honcho"}
    opened = sorted({parent for name in left_out for parent in Path(name).parents})
    for parent in opened:
        (packages / parent).mkdir(parents=True)
        for name in (parent / entry.name for entry in (source / parent).iterdir()):
            if name not in opened and str(name) not in left_out and name.name != "__pycache__":
                (packages / name).symlink_to(source / name)
    for name, text in changed.items():
        (packages / name).write_text(text)
    bare = hermes_program().with_name("python").resolve()
    command = shlex.join(map(str, [bare, "-I", Path(__file__).with_name("launched.py"), packages]))
    program.parent.mkdir()
    program.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    program.chmod(0o755)
    return program


def installer_settings():
    """What uv needs of this environment to reach the same index and cache from a scratch HOME."""
    settings = {k: v for k, v in os.environ.items() if k.upper().startswith(("UV_", "SSL_", "XDG_C"))}
    proxies = {name: os.environ.get(name, "") for name in ("HTTP_PROXY", "HTTPS_PROXY")}
    folders = {"XDG_CONFIG_HOME": "~/.config", "XDG_CACHE_HOME": "~/.cache"}
    return {name: os.path.expanduser(path) for name, path in folders.items()} | proxies | settings
