"""Hosts that share a machine must not share its ports or folders, and no two may share a server's collection."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from urllib.parse import urlsplit

from fleetmem.inventory.document import Document
from fleetmem.inventory.keys import HostKeys, InventoryKeys
from fleetmem.protocol.spec import SidecarSpec

_THIS_MACHINE = ""
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class Login:
    """What an `ssh` value shows by itself. Two aliases of one machine look like two machines."""

    machine: str
    user: str | None  # None for this process's own

    @classmethod
    def of(cls, host: HostKeys) -> "Login":
        if host.ssh is None:
            return cls(_THIS_MACHINE, None)
        user, _, machine = host.ssh.removeprefix("ssh://").rpartition("@")
        machine = machine.lower().removesuffix(":22" if host.ssh.startswith("ssh://") else "")
        return cls(_THIS_MACHINE if machine in _LOOPBACK else machine, user)

    def folder(self, path: str) -> str:
        """Equal for the same folder of this machine."""
        if self.user is None:
            return os.path.realpath(os.path.expanduser(path))
        return f"~{self.user}{path[1:]}" if path.startswith("~") else path


def data_dir_of(host: HostKeys) -> str:
    return host.data_dir or posixpath.join(host.root, "bank")


def check_machines(keys: InventoryKeys, document: Document) -> None:
    machines: dict[str, list[str]] = defaultdict(list)
    for name, host in keys.hosts.items():
        here = ("hosts", name)
        builds_environment = host.managed and host.sidecar is not None and (host.ssh or not host.python)
        if builds_environment and ":" in host.root and not document.doubts((*here, "python")):
            message = "Python makes no environment in a path with a colon. Choose another root."
            document.reject((*here, "root"), message)
        if host.sidecar is not None and not document.doubts((*here, "ssh"), (*here, "sidecar")):
            machines[Login.of(host).machine].append(name)
    for names in machines.values():
        folders = {name: _folders(name, keys.hosts[name], document) for name in names}
        for name in names:
            _check_bank_holds_no_root(name, folders, document)
        for first, second in combinations(names, 2):
            same_port = keys.hosts[first].port == keys.hosts[second].port
            if same_port and not document.doubts(("hosts", first, "port"), ("hosts", second, "port")):
                _report_clash("port", f"port {keys.hosts[first].port}", first, second, document)
            (root, bank), (other_root, other_bank) = folders[first], folders[second]
            same_root = root is not None and root == other_root
            if same_root:
                _report_clash("root", "this root", first, second, document)
            follows_from_root = same_root and not (keys.hosts[first].data_dir or keys.hosts[second].data_dir)
            if (_holds(bank, other_bank) or _holds(other_bank, bank)) and not follows_from_root:
                _report_clash("data_dir", "this folder, or one in or around it,", first, second, document)


def check_store_servers(keys: InventoryKeys, sidecars: Mapping[str, SidecarSpec], document: Document) -> None:
    first_on: dict[tuple[object, ...], str] = {}
    for name, sidecar in sidecars.items():
        if not (url := sidecar.vector_store.url):
            continue
        server = urlsplit(url)
        # On two machines, a loopback address is two servers.
        machine = Login.of(keys.hosts[name]).machine if server.hostname in _LOOPBACK else server.hostname
        first = first_on.setdefault((machine, server.port, server.path, sidecar.chroma_collection), name)
        if first != name:
            document.report(
                ("hosts", name),
                f"{first} already uses the collection {sidecar.collection} at {url}, and each would take the "
                f"other's memories for its own. Give {name} its own, as `sidecar: {{collection: {name}}}`.",
            )


def _folders(name: str, host: HostKeys, document: Document) -> tuple[str | None, str | None]:
    """The root and the bank, where they are known and in use."""
    login = Login.of(host)
    has_root = host.managed and not document.doubts(("hosts", name, "root"), ("hosts", name, "managed"))
    has_bank = (has_root or host.data_dir) and not document.doubts(("hosts", name, "data_dir"))
    root = login.folder(host.root) if has_root else None
    return root, login.folder(data_dir_of(host)) if has_bank else None


def _check_bank_holds_no_root(
    name: str, folders: dict[str, tuple[str | None, str | None]], document: Document
) -> None:
    for other, (root, _) in folders.items():
        if _holds(folders[name][1], root):
            document.report(
                ("hosts", name, "data_dir"),
                f"the root of {other} lies in this folder, which is snapshotted and restored as one. "
                "Give the bank a folder of its own.",
            )


def _holds(outer: str | None, inner: str | None) -> bool:
    return outer is not None and inner is not None and f"{inner}/".startswith(f"{outer.rstrip('/')}/")


def _report_clash(key: str, what: str, first: str, second: str, document: Document) -> None:
    document.reject(
        ("hosts", second, key),
        f"{first} (line {document.line_of(('hosts', first, key))}) already uses {what} on the same machine. "
        f"Give {second} its own {key}.",
    )
