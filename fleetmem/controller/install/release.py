"""The part of this fleetmem that a node runs, and the name that its content gives it."""

import functools
import hashlib
import importlib.metadata
import re
from pathlib import Path

import fleetmem
from fleetmem.packaged import UNITS

# Each module that a node imports, and the package that it comes in.
NODE_PACKAGES = {
    name: name for name in ("aiohttp", "bech32", "obstore", "pydantic", "pyrage", "sdnotify", "yarl")
}
NODE_PACKAGES["kingfisher_sdk"] = "kingfisher-secret-scanner"
_PACKAGE = Path(fleetmem.__file__).parent
_IMPORTED_PART = re.compile(rb"^\s*(?:from|import) fleetmem\.(\w+)", re.MULTILINE)


def node_requirements() -> list[str]:
    """At the controller's own versions, which are the ones that this code has run with."""
    return [f"{name}=={importlib.metadata.version(name)}" for name in NODE_PACKAGES.values()]


def node_templates() -> dict[str, str]:
    return {kind: (UNITS / f"fleetmem-node.{kind}").read_text("utf-8") for kind in ("service", "socket")}


@functools.cache
def node_files() -> dict[str, bytes]:
    """The node, the runner, and each part of the package that they import, by path in site-packages."""
    files, parts = {}, ["__init__", "node", "runner"]
    for part in parts:
        paths = (_PACKAGE / part).rglob("*") if (_PACKAGE / part).is_dir() else [_PACKAGE / f"{part}.py"]
        for path in paths:
            if "__pycache__" not in path.parts and not path.name.startswith(".") and path.is_file():
                files[f"fleetmem{str(path).removeprefix(str(_PACKAGE))}"] = content = path.read_bytes()
                parts += {name.decode() for name in _IMPORTED_PART.findall(content)} - set(parts)
    return dict(sorted(files.items()))


@functools.cache
def release_name(*, shipped: bool) -> str:
    """Such as 0.1.0-3fa2c41b90de. A node that is not shipped runs from the controller's own installation."""
    code = node_files() if shipped else _installed_files()
    return f"{fleetmem.__version__}-{fingerprint(code, node_requirements(), node_templates())}"


def fingerprint(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:12]


def is_newer(version: str) -> bool:
    """Than this fleetmem."""
    return _numbers(version) > _numbers(fleetmem.__version__)


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


def _installed_files() -> object:
    """The installer's list of files, which has their checksums."""
    return [found.read_text("RECORD") for found in importlib.metadata.distributions(name="fleetmem")]
