"""Packs wheels for a host's platform, already unpacked, so that the host needs neither pip nor an index."""

import fcntl
import io
import sys
import tarfile
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from fleetmem.controller.install.release import fingerprint
from fleetmem.errors import FleetmemError
from fleetmem.host import durable
from fleetmem.host.call import HostError
from fleetmem.host.node.environments import WHEELS_ONLY
from fleetmem.host.system import programs

_TIMEOUT = 1800.0
_GLIBC_TARGETS = (17, 28, *range(31, 41))  # those that uv knows


@dataclass(frozen=True)
class Platform:
    python: str
    tag: str

    @classmethod
    def of(cls, python: str, machine: str, glibc: str | None) -> "Platform":
        if machine not in ("x86_64", "aarch64"):
            raise FleetmemError(f"Kuzu has no wheel for {machine}. Use a 64-bit system, on x86-64 or ARM.")
        usable = [target for target in _GLIBC_TARGETS if glibc and target <= int(glibc.split(".")[1])]
        if not usable:
            raise FleetmemError("Kuzu's wheels need glibc 2.17 or later. Use a system such as Debian.")
        return cls(python, f"{machine}-manylinux_2_{usable[-1]}")


def of_packages(requirements: Sequence[str], platform: Platform) -> Path:
    """Made once for each platform, and kept in the controller's cache."""
    name = f"{requirements[0].replace('==', '-')}-{fingerprint(list(requirements), platform)}.tar.gz"
    bundle = platformdirs.user_cache_path("fleetmem") / "bundles" / name
    try:
        bundle.parent.mkdir(parents=True, exist_ok=True)
        with bundle.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not bundle.exists():
                _pack(requirements, platform, bundle)
    except (HostError, OSError) as error:
        raise FleetmemError(f"on the controller: {error}") from error
    return bundle


def of_files(files: Mapping[str, bytes]) -> io.BytesIO:
    bundle = io.BytesIO()
    with tarfile.open(fileobj=bundle, mode="w:gz") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    bundle.seek(0)
    return bundle


def _pack(requirements: Sequence[str], platform: Platform, bundle: Path) -> None:
    from uv import find_uv_bin

    with tempfile.TemporaryDirectory(dir=bundle.parent) as scratch:
        packages, partial = Path(scratch, "packages"), Path(scratch, "partial")
        # uv builds what is published only as source, and refuses the result if it does not suit the target.
        where = ["--python", sys.executable, "--target", packages]
        target = ["--python-version", platform.python, "--python-platform", platform.tag]
        install = [find_uv_bin(), "pip", "install", "--quiet", *where, *target, *WHEELS_ONLY, *requirements]
        programs.run(f"get {requirements[0]} for {platform.tag}", install, _TIMEOUT)
        with tarfile.open(
            partial, "w:gz", compresslevel=1, dereference=True, format=tarfile.GNU_FORMAT
        ) as tar:
            for entry in sorted(packages.iterdir()):
                tar.add(entry, entry.name, filter=_unowned)
        durable.sync(partial)
        durable.rename(partial, bundle)


def _unowned(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    entry.mode &= 0o755
    return entry
