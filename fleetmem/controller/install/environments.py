"""Gets the environments onto a host, beside those in use: fleetmem's own, and Hy-Memory's."""

import base64
import hashlib
import importlib.metadata
import io
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import BinaryIO

from fleetmem.controller.install import bundles, release
from fleetmem.controller.install.bundles import Platform
from fleetmem.controller.transport.base import HostUnreachableError, Progress
from fleetmem.controller.transport.link import NodeLink
from fleetmem.errors import FleetmemError
from fleetmem.host.node import environments as on_host
from fleetmem.host.node.environments import RUNNER_IMPORTS
from fleetmem.protocol.spec import HostSpec, StoreKind

# A store's files are tied to its library, so the versions that were tested together stay together.
_TESTED_STORES = {version: ["chromadb==1.5.9", "kuzu==0.11.3"] for version in ("1.2.21", "2.0.6")}
STORE_LIBRARIES = {
    StoreKind.QDRANT: ("qdrant-client==1.21.0", "qdrant_client"),
    StoreKind.FAISS: ("faiss-cpu==1.16.1", "faiss"),
}
_BUILD_TIMEOUT = 3600.0
_PIECE = 8 * 2**20
_PIECE_TIMEOUT = 600.0


@dataclass(frozen=True)
class Interpreters:
    node: str
    runner: str


@dataclass(frozen=True)
class Recipe:
    """An environment of packages from an index."""

    name: str
    title: str
    requirements: list[str]
    imports: tuple[str, ...]
    mebibytes: int  # the most that it takes while it is built


def runner_recipe(version: str, store: StoreKind = StoreKind.CHROMA) -> Recipe:
    name, wanted = f"hy-memory-{version}", [f"hy-memory=={version}", *_TESTED_STORES.get(version, [])]
    if store is StoreKind.CHROMA:
        return Recipe(name, f"Hy-Memory {version}", wanted, RUNNER_IMPORTS, 1200)
    package, module = STORE_LIBRARIES[store]
    title = f"Hy-Memory {version} with {package}"
    return Recipe(f"{name}-{store}", title, [*wanted, package], (*RUNNER_IMPORTS, module), 1300)


def install(link: NodeLink, spec: HostSpec, progress: Progress) -> Interpreters:
    """Leaves whatever runs on the host as it is."""
    recipe = runner_recipe(spec.sidecar.version, spec.sidecar.vector_store.kind)
    own = spec.python and link.remote(on_host.check_own, 120)(spec.python, spec.sidecar.version)
    if link.host.ssh:
        installer = _SshInstaller(link, recipe, progress)
        return Interpreters(installer.node(), own or installer.runner())
    build = link.remote(on_host.build_runner, _BUILD_TIMEOUT, progress)
    return Interpreters(sys.executable, own or build_locally(build, link.host.root, recipe))


def install_node(link: NodeLink, spec: HostSpec, progress: Progress) -> str:
    """Only fleetmem's own environment. Returns its interpreter."""
    recipe = runner_recipe(spec.sidecar.version, spec.sidecar.vector_store.kind)
    return _SshInstaller(link, recipe, progress).node() if link.host.ssh else sys.executable


def prune(link: NodeLink, pythons: list[str]) -> None:
    """Keeps the environments of these interpreters."""
    link.remote(on_host.prune, 600)(link.host.root, pythons, names=[_uv().name])


def build_locally(build: Callable[..., str], root: str, recipe: Recipe) -> str:
    """`build` calls `build_runner` on this machine."""
    from uv import find_uv_bin

    return build(
        root, recipe.name, recipe.title, recipe.requirements, recipe.imports, find_uv_bin(), sys.executable
    )


def _uv() -> Recipe:
    version = importlib.metadata.version("uv")
    return Recipe(f"uv-{version}", "uv", [f"uv=={version}"], (), 100)


class _SshInstaller:
    """A host over SSH. It installs from its own index if it can, and else takes the controller's wheels."""

    def __init__(self, link: NodeLink, runner: Recipe, progress: Progress) -> None:
        self._link, self._root, self._progress = link, link.host.root, progress
        needs = release.node_requirements()
        self._packages = Recipe(
            f"packages-{release.fingerprint(needs)}",
            "the node's packages",
            needs,
            tuple(release.NODE_PACKAGES),
            200,
        )
        self._runner = runner
        self._release = f"fleetmem-{release.release_name(shipped=True)}"
        names = [self._release, self._packages.name, self._runner.name, _uv().name]
        found = link.remote(on_host.survey)(self._root, names)
        self._platform = Platform.of(found["python"], found["machine"], found["glibc"])
        self._ready = found["ready"]
        self._has_index = True

    def node(self) -> str:
        self._provide(self._packages)
        if self._release in self._ready:
            return self._ready[self._release]
        self._progress(f"sending {self._release}")
        self._send(self._release, bundles.of_files(release.node_files()))
        return self._unpack(self._release, ("fleetmem.node.__main__",), self._packages.name)

    def runner(self) -> str:
        return self._provide(self._runner)

    def _provide(self, recipe: Recipe) -> str:
        if recipe.name in self._ready:
            return self._ready[recipe.name]
        self._link.remote(on_host.require_room)(self._root, recipe.mebibytes * 2**20)
        if self._has_index:
            try:
                return self._from_index(recipe)
            except HostUnreachableError:
                raise
            except FleetmemError as error:
                self._has_index = False
                last_line = str(error).splitlines()[-1].strip()
                cause = last_line.removeprefix("Caused by: ").removeprefix("cause: ")
                self._progress(
                    f"it cannot install from an index ({cause}), so the controller supplies wheels"
                )
        return self._from_controller(recipe)

    def _from_index(self, recipe: Recipe) -> str:
        uv = _uv()
        if uv.name not in self._ready:
            self._ready[uv.name] = self._from_controller(uv)
        self._progress(f"installing {recipe.title}")
        program = self._link.remote(on_host.program_in)(self._root, uv.name, "uv")
        build = self._link.remote(on_host.from_index, _BUILD_TIMEOUT)
        return build(self._root, recipe.name, recipe.requirements, list(recipe.imports), program)

    def _from_controller(self, recipe: Recipe) -> str:
        self._progress(f"sending {recipe.title}")
        with bundles.of_packages(recipe.requirements, self._platform).open("rb") as bundle:
            self._send(recipe.name, bundle)
        return self._unpack(recipe.name, recipe.imports)

    def _send(self, name: str, bundle: BinaryIO) -> None:
        size, whole = bundle.seek(0, io.SEEK_END), hashlib.sha256()
        bundle.seek(0)
        receive = self._link.remote(on_host.receive_bundle, _PIECE_TIMEOUT)
        for number, offset in enumerate(range(0, size, _PIECE)):
            if number and number % 8 == 0:
                self._progress(f"sent {offset >> 20} of {size >> 20} MiB")
            whole.update(piece := bundle.read(_PIECE))
            checksum = whole.hexdigest() if offset + _PIECE >= size else None
            receive(self._root, name, offset, base64.b64encode(piece).decode(), checksum)

    def _unpack(self, name: str, imports: tuple[str, ...], packages: str | None = None) -> str:
        build = self._link.remote(on_host.from_bundle, _BUILD_TIMEOUT)
        return build(self._root, name, list(imports), packages)
