"""Gets the two environments onto a host: fleetmem's own, and Hy-Memory's."""

import sys
from dataclasses import dataclass

from fleetmem.controller.link import NodeLink
from fleetmem.controller.transport import Progress
from fleetmem.errors import FleetmemError
from fleetmem.protocol.spec import HostSpec

# A store's files are tied to its library, so the versions that were tested together stay together.
_TESTED_STORES = {version: ["chromadb==1.5.9", "kuzu==0.11.3"] for version in ("1.2.21", "2.0.6")}
_BUILD_PATIENCE = 3600.0


@dataclass(frozen=True)
class Interpreters:
    node: str
    runner: str


def runner_requirements(version: str) -> list[str]:
    return [f"hy-memory=={version}", *_TESTED_STORES.get(version, [])]


def install(link: NodeLink, spec: HostSpec, progress: Progress) -> Interpreters:
    """Leaves whatever runs on the host as it is."""
    from uv import find_uv_bin

    if link.host.ssh:
        raise FleetmemError("only this machine can be a host.")
    version = spec.sidecar.version
    if spec.python:
        return Interpreters(
            sys.executable, link.errand("environments.check_own", python=spec.python, version=version)
        )
    runner = link.errand(
        "environments.build_runner",
        _BUILD_PATIENCE,
        progress,
        root=link.host.root,
        version=version,
        requirements=runner_requirements(version),
        uv=find_uv_bin(),
        python=sys.executable,
    )
    return Interpreters(sys.executable, runner)
