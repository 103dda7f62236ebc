"""Virtual environments on a host. Each has a folder of its own, so the one in use is never touched."""

import base64
import hashlib
import os
import platform
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypedDict

from fleetmem.host import durable
from fleetmem.host.call import HostError, report_progress
from fleetmem.host.layout import Layout, expand
from fleetmem.host.node import records
from fleetmem.host.system import programs

RUNNER_IMPORTS = ("chromadb", "kuzu", "openai")
# Without this, uv would try to compile Kuzu on a Python that is too new for its wheels, and say nothing meanwhile.
WHEELS_ONLY = ("--only-binary", "kuzu")
_BUILD_TIMEOUT = 1800.0
_NO_KUZU = (
    "Kuzu has no wheel for this Python or this processor. Hy-Memory runs on 64-bit Python 3.11 to 3.14: install "
    "fleetmem with one of those, or set the host's `python` to an environment that you built with one."
)
_READY = ".ready"
_PACKAGES = "fleetmem-packages.pth"


class EnvironmentSurvey(TypedDict):
    python: str
    machine: str
    glibc: str | None
    ready: dict[str, str]  # interpreters, by environment


def survey(root: str, names: list[str]) -> EnvironmentSurvey:
    """What wheels must suit here, and which of these environments are ready."""
    folders = {name: Layout(root).environments / name for name in names}
    return {
        "python": ".".join(platform.python_version_tuple()[:2]),
        "machine": platform.machine() if sys.maxsize > 2**32 else f"32-bit {platform.machine()}",
        "glibc": libc[1] if (libc := platform.libc_ver())[0] == "glibc" else None,
        "ready": {name: str(_python(folder)) for name, folder in folders.items() if _is_ready(folder)},
    }


def build_runner(
    root: str, name: str, title: str, requirements: list[str], imports: list[str], uv: str, python: str
) -> str:
    """Hy-Memory's environment, for a controller on this same machine. Returns its interpreter."""
    folder = Layout(root).environments / name
    if not _is_ready(folder):
        report_progress(f"installing {title}")
        from_index(root, name, requirements, imports, uv, python)
    return str(_python(folder))


def from_index(
    root: str, name: str, requirements: list[str], imports: list[str], uv: str, python: str = sys.executable
) -> str:
    """Returns the interpreter. The index is the one that uv's own settings on this host name."""

    def install(folder: Path) -> None:
        command = [uv, "pip", "install", "--quiet", *WHEELS_ONLY, "--python", _python(folder), *requirements]
        # A host with no route to an index should say so soon.
        environment = {"UV_HTTP_RETRIES": "1", **os.environ}
        try:
            programs.run(f"install {requirements[0]}", command, _BUILD_TIMEOUT, "", environment)
        except HostError as error:
            if "Wheels are required for `kuzu`" in str(error):
                raise HostError(f"could not install {requirements[0]}. {_NO_KUZU}") from error
            raise

    return _build(Layout(root), name, imports, python, install)


def require_room(root: str, size: int) -> None:
    layout = Layout(root)
    layout.create()
    if (free := shutil.disk_usage(layout.root).free) < size:
        raise HostError(f"{layout.root} has {free >> 20} MiB free, and needs {size >> 20}. Free some space.")


def receive_bundle(root: str, name: str, offset: int, piece: str, sha256: str | None) -> None:
    """An archive of installed packages, a piece at a time. The last comes with the checksum of the whole."""
    path = _archive(Layout(root), name)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with path.open("r+b" if offset else "w+b") as file:
        file.seek(offset)
        file.write(base64.b64decode(piece))
        file.seek(0)
        if sha256 and hashlib.file_digest(file, "sha256").hexdigest() != sha256:
            path.unlink()
            raise HostError(f"{name} was damaged on its way to the host. Apply again.")


def from_bundle(root: str, name: str, imports: list[str], packages: str | None = None) -> str:
    """Returns the interpreter. `packages` names an environment whose packages this one also sees."""
    layout = Layout(root)

    def unpack(folder: Path) -> None:
        site = _site_packages(folder)
        _unpack(_archive(layout, name), site)
        if packages:
            (site / _PACKAGES).write_text(f"{_site_packages(layout.environments / packages)}\n")

    return _build(layout, name, imports, sys.executable, unpack)


def program_in(root: str, name: str, program: str) -> str:
    return str(_site_packages(Layout(root).environments / name) / "bin" / program)


def prune(root: str, pythons: list[str], names: list[str]) -> None:
    """Remove all environments but those of these interpreters, those that they draw on, and those named."""
    environments = Layout(root).environments
    if not environments.exists():
        return
    with records.locked(environments / ".lock"):
        used = [Path(python).parents[1] for python in pythons]
        links = [link for folder in used for link in folder.glob(f"lib/*/site-packages/{_PACKAGES}")]
        kept = {*names, *(folder.name for folder in used)}
        kept |= {Path(link.read_text().strip()).parents[2].name for link in links}
        for folder in environments.iterdir():
            if folder.name not in kept and (folder / _READY).exists():
                (folder / _READY).unlink()
                shutil.rmtree(folder)


def check_own(python: str, version: str) -> str:
    """Returns the interpreter of an environment that the user built, if it holds this version."""
    interpreter = expand(python)
    ask = "import importlib.metadata as m; print(*(d.version for d in m.distributions(name='hy-memory')))"
    found = programs.run(f"run {interpreter}", [interpreter, "-I", "-B", "-c", ask], 120).strip()
    if found != version:
        has = f"has Hy-Memory {found}" if found else "has no Hy-Memory"
        raise HostError(f"{interpreter} {has}, not {version}. Change `version`, or remove `python`.")
    return str(interpreter)


def _build(layout: Layout, name: str, imports: list[str], python: str, fill: Callable[[Path], None]) -> str:
    """Returns the interpreter. An environment is marked ready only once it has been seen to work."""
    folder = layout.environments / name
    layout.create()
    layout.environments.mkdir(mode=0o700, exist_ok=True)
    with records.locked(layout.environments / ".lock"):
        if _is_ready(folder):
            return str(_python(folder))
        try:
            # Without pip, since Debian has the means to install that only in python3-venv.
            make = [python, "-I", "-m", "venv", "--clear", "--without-pip", folder]
            programs.run(f"make {folder}", make, _BUILD_TIMEOUT)
            fill(folder)
            _try_imports(folder, imports)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)  # the journal may need the space
            raise
        programs.run(f"sync {folder}", ["sync", "-f", folder], _BUILD_TIMEOUT)
        durable.write_file(folder / _READY, "")
    return str(_python(folder))


def _try_imports(folder: Path, imports: list[str]) -> None:
    """Finds a missing system library now, and leaves the bytecode that makes each start quicker."""
    with tempfile.TemporaryDirectory() as home:
        command = [_python(folder), "-I", "-c", "".join(f"import {name};" for name in imports)]
        try:
            environment = programs.bare_environment() | {"HOME": home}
            programs.run(f"import {', '.join(imports)}", command, _BUILD_TIMEOUT, "", environment)
        except HostError as error:
            fix = "\nInstall the C++ library (Debian: apt install libstdc++6)." * ("libstdc++" in str(error))
            raise HostError(f"{error}{fix}") from error


def _python(folder: Path) -> Path:
    return folder / "bin" / "python"


def _site_packages(folder: Path) -> Path:
    ask = "import sys; print('python%d.%d' % sys.version_info[:2])"
    version = programs.run(f"run {_python(folder)}", [_python(folder), "-I", "-S", "-c", ask], 120).strip()
    return folder / "lib" / version / "site-packages"


def _is_ready(folder: Path) -> bool:
    """An upgrade of the system's Python leaves an environment with packages that it no longer reads."""
    return (folder / _READY).exists() and _python(folder).exists() and _site_packages(folder).is_dir()


def _unpack(path: Path, folder: Path) -> None:
    try:
        with tarfile.open(path, "r|gz", bufsize=1 << 16) as archive:
            # The controller made it. Python has the filters, and warns without one, from 3.11.4 on.
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(folder)
    except tarfile.TarError as error:
        raise HostError(f"could not unpack {path}: {error}") from error
    finally:
        path.unlink(missing_ok=True)


def _archive(layout: Layout, name: str) -> Path:
    return layout.environments / f"{name}.tar.gz"
