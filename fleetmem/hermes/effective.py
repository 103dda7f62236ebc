"""The settings that Hermes ends up with: a profile's own files, under the managed overlay."""

import posixpath
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from dotenv.variables import parse_variables

from fleetmem.hermes.formats import ABSENT, UnusableFileError, parse, value_at
from fleetmem.hermes.spec import CONFIG, ENV, FLEETMEM, HONCHO, Keys, ProfileSpec, on_host
from fleetmem.hermes.survey import File, Home
from fleetmem.hermes.wanted import honcho_host
from fleetmem.inventory.profile import Provider

_THIS_MACHINE = ("127.0.0.1", "localhost", "::1", "0.0.0.0")
_MULTIPLEX = (
    (ENV, ("GATEWAY_MULTIPLEX_PROFILES",)),
    (CONFIG, ("multiplex_profiles",)),
    (CONFIG, ("gateway", "multiplex_profiles")),
)


@dataclass(frozen=True)
class HermesSettings:
    path: str
    user_home: str
    home: Home
    own: dict[str, dict[str, Any]]  # by file
    managed: dict[str, dict[str, Any]]
    unusable: dict[str, str]  # why, by file

    @classmethod
    def of(cls, path: str, home: Home, user_home: str) -> "HermesSettings":
        own, unusable = _parsed(home.files, path)
        managed, _ = _parsed(home.managed_files, home.managed_folder)  # Hermes ignores a broken overlay
        variables: dict[str, str | None] = {"HOME": user_home}
        for layer in (own[ENV], managed.get(ENV, {})):
            for name, value in layer.items():
                atoms = parse_variables(value or "")
                layer[name] = variables[name] = "".join(atom.resolve(variables) for atom in atoms)
        return cls(path, user_home, home, own, managed, unusable)

    def overlaid(self, file: str, keys: Keys) -> Any:
        return value_at(self.managed.get(file), keys)

    def value(self, file: str, *keys: str) -> Any:
        over = self.overlaid(file, keys)
        return value_at(self.own.get(file), keys) if over is ABSENT else over

    def text(self, file: str, *keys: str) -> str:
        value = self.value(file, *keys)
        return "" if value is ABSENT or value is None else str(value).strip()

    @property
    def multiplexes(self) -> bool:
        said = next(filter(None, (self.text(file, *keys) for file, keys in _MULTIPLEX)), "")
        return said.lower() in ("1", "true", "yes", "on")

    @property
    def namespace(self) -> str | None:
        """Where its memories go, in words. Two profiles with the same words have one memory."""
        provider = self.text(CONFIG, "memory", "provider")
        if provider == "fleetmem" and (user := self.text(FLEETMEM, "user_id")):
            return f"{user}/{self.text(FLEETMEM, 'agent_id')} at {_place(self.text(FLEETMEM, 'url'))}"
        if provider == "hy-memory" and (user := self.text(ENV, "HY_MEMORY_USER_ID")):
            agent = self.text(ENV, "HY_MEMORY_AGENT_ID") or "hermes"
            return f"{user}/{agent} at {_place(self.text(ENV, 'HY_MEMORY_SERVER_URL') or 'http://localhost:19527')}"
        if provider == "runtimememory":
            store = self.text(ENV, "RUNTIME_MEMORY_DB") or "~/.runtime-memory/memories.db"
            return f"the store {posixpath.normpath(on_host(store, self.user_home))}"
        if provider == "honcho" and self.own.get(HONCHO):
            host = honcho_host(self.path)
            peer, workspace = (
                self.text(HONCHO, "hosts", host, key) or self.text(HONCHO, key) or host
                for key in ("aiPeer", "workspace")
            )
            return f"the peer {peer} in the workspace {workspace}"
        return None


def wanted_namespace(spec: ProfileSpec, user_home: str) -> str | None:
    match spec.provider:
        case Provider.FLEETMEM | Provider.HY_MEMORY:
            return f"{spec.user_id}/{spec.agent_id} at port {spec.port}"
        case Provider.RUNTIME_MEMORY:
            return f"the store {on_host(spec.store, user_home)}"
        case Provider.HONCHO:
            workspace = spec.value_of(HONCHO, "hosts", honcho_host(spec.home), "workspace")
            return f"the peer {spec.agent_id} in the workspace {workspace}"
    return None


def _place(url: str) -> str:
    """Without the path, which may hold a token."""
    try:
        parts = urlsplit(url)
        return f"port {parts.port}" if parts.hostname in _THIS_MACHINE else f"{parts.hostname}:{parts.port}"
    except ValueError:
        return "a URL that cannot be read"


def _parsed(files: dict[str, File], folder: str) -> tuple[dict[str, dict[str, Any]], dict[str, str]]:
    parsed: dict[str, dict[str, Any]] = {ENV: {}}
    unusable = {name: file.error for name, file in files.items() if file.error}
    for name, file in files.items():
        try:
            parsed[name] = parse(name, file.text or "")
        except UnusableFileError as error:
            unusable[name] = f"{folder}/{name}: {error}"
    return parsed, unusable
