"""The real programs that system tests need, each installed on first use."""

import asyncio
import fcntl
import os
import platform
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from uv import find_uv_bin

from fleetmem.controller.install.environments import STORE_LIBRARIES

HY_VERSIONS = ("1.2.21", "2.0.6")
# For slow tests: CI runs the newer version, and `make test-full` both.
NEWEST_IN_CI = (pytest.param("1.2.21", marks=pytest.mark.long), "2.0.6")
CONDA_VERSIONS = {"vault": "2.0.1", "ntfy": "2.21.0", "python": "3.15.1", "seaweedfs": "4.18"}
TOOLS = (Path(__file__).parents[2] / ".tools").resolve()  # several checkouts may link to one


def unavailable(reason):
    """Skip the test, except in CI, where a test that did not run must not look like one that passed."""
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(f"not available, and CI skips nothing: {reason}", pytrace=False)
    pytest.skip(reason)


def hy_python(version, *, with_stores=False):
    """The interpreter of an environment that holds this version of Hy-Memory, and perhaps Qdrant and FAISS."""
    packages = [f"hy-memory=={version}", *(package for package, _ in STORE_LIBRARIES.values() if with_stores)]

    def build(folder):
        uv, what = find_uv_bin(), f"Hy-Memory {version}"
        run_installer(what, uv, "venv", "--python", sys.executable, folder)
        python = folder / "bin/python"
        run_installer(what, uv, "pip", "install", "--compile-bytecode", "-p", python, *packages)

    return built_once(f"hy-memory-{version}" + "-stores" * with_stores, build) / "bin/python"


def program(name, command=None):
    """One of CONDA_VERSIONS, from conda-forge."""
    version = CONDA_VERSIONS[name]
    return conda_environment(f"{name}-{version}", f"{name}=={version}") / "bin" / (command or name)


def conda_environment(name, *packages):
    """The folder .tools/NAME with these packages of conda-forge. Put the pinned versions in NAME too."""

    def build(folder):
        if micromamba := shutil.which("micromamba"):
            channel = ("--override-channels", "-c", "conda-forge")
            run_installer(name, micromamba, "create", "-qy", "-p", folder, *channel, *packages)
        else:
            _install_with_rattler(packages, folder)

    return built_once(name, build)


def apt_program(name, *packages):
    """A program from Debian, by name or absolute path. No service is started or enabled."""
    packages = packages or (name,)
    if found := _find(name):
        return found
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        unavailable(f"{name} is missing, and installing {' '.join(packages)} needs root and apt-get")
    with _locked("apt"):
        if not _find(name):
            _apt_install(name, packages)
    return _find(name) or unavailable(f"{name} is not in {' '.join(packages)}")


def built_once(name, build):
    """The folder .tools/NAME, filled by `build(folder)` unless an earlier build finished."""
    folder = TOOLS / name
    finished = folder / ".finished"
    with _locked(name):
        # Environments hold absolute paths, so a checkout that was moved builds them again.
        if not finished.exists() or finished.read_text() != str(folder):
            if folder.exists():
                shutil.rmtree(folder)
            build(folder)
            finished.write_text(str(folder))
    return folder


@contextmanager
def _locked(name):
    TOOLS.mkdir(exist_ok=True)
    with open(TOOLS / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _find(name):
    found = shutil.which(name, path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin")
    return found and Path(found)


def run_installer(what, *command, env=None):
    done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        unavailable(f"could not install {what}: {(done.stderr or done.stdout)[-2000:]}")


def _install_with_rattler(packages, folder):
    import rattler

    async def install():
        records = await rattler.solve(
            ["conda-forge"], list(packages), virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, folder, show_progress=False)

    try:
        asyncio.run(install())
    except Exception as error:  # noqa: BLE001 - rattler's errors have no base class of their own
        what = " ".join(packages)
        unavailable(f"could not install {what} for {platform.machine()} from conda-forge: {error}")


def _apt_install(name, packages):
    env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    apt = ("apt-get", "-qy", "-o", "DPkg::Lock::Timeout=300")
    with _services_kept_off():
        run_installer(name, *apt, "update", env=env)
        run_installer(name, *apt, "install", "--no-install-recommends", *packages, env=env)


@contextmanager
def _services_kept_off():
    """Debian's packages start and enable their services. Forbid the first, and undo the second."""
    policy = Path("/usr/sbin/policy-rc.d")
    is_ours = not policy.exists()
    if is_ours:
        policy.write_text("#!/bin/sh\nexit 101\n")
        policy.chmod(0o755)
    elif "exit 101" not in policy.read_text(errors="replace"):
        unavailable(f"{policy} may let packages start services; install them yourself")
    enabled_before = _enabling_links()
    try:
        yield
    finally:
        for link in _enabling_links() - enabled_before:
            link.unlink()
        if is_ours:
            policy.unlink()


def _enabling_links():
    patterns = ("systemd/system/*.wants/*", "rc[2-5].d/S*")
    return {link for pattern in patterns for link in Path("/etc").glob(pattern) if link.is_symlink()}
