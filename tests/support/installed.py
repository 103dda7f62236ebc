"""fleetmem as a user installs it: outside the checkout, and with none of the development tools."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

from tests.support.tools import apt_program

ROOT = Path(__file__).parents[2]


def build_wheel(folder):
    """By way of the source archive, so that a file missing from either shows."""
    pins = ("--build-constraints", ROOT / "constraints.txt")
    _run(find_uv_bin(), "build", "--python", sys.executable, *pins, "--out-dir", folder / "dist", ROOT)
    return next((folder / "dist").glob("*.whl"))


def git_url(folder):
    """Of a repository that holds the working tree as it is now."""
    repository, git = folder / "repository", apt_program("git")
    made = shutil.ignore_patterns(".git", ".venv", ".tools", ".*_cache", ".hypothesis", "__pycache__")
    shutil.copytree(ROOT, repository, ignore=made)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    for step in (("init",), ("add", "."), (*author, "commit", "-m", "The working tree")):
        _run(git, "-C", repository, *step)
    return f"git+{repository.as_uri()}"


def with_pip(folder, source, *options):
    """Returns the `fleetmem` program."""
    _run(sys.executable, "-m", "venv", folder / "venv")
    _run(folder / "venv/bin/pip", "install", *options, source)
    return folder / "venv/bin/fleetmem"


def with_uv_tool(folder, source, *options, python=sys.executable):
    places = {"UV_TOOL_DIR": str(folder / "tools"), "UV_TOOL_BIN_DIR": str(folder / "bin")}
    _run(find_uv_bin(), "tool", "install", "--python", python, *options, source, env=places)
    return folder / "bin/fleetmem"


def _run(*command, env=None):
    done = subprocess.run(
        command, env=os.environ | (env or {}), cwd="/", input="", capture_output=True, text=True
    )
    assert done.returncode == 0, f"{command}:\n{done.stdout}{done.stderr}"
