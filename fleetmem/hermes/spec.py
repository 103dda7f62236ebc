"""What one agent's profile should hold. The host keeps the spec last applied."""

from typing import Any, Literal

from fleetmem.inventory.profile import Provider
from fleetmem.protocol.spec import HOST_FILE_PREFIX
from fleetmem.protocol.wire import Wire

CONFIG, ENV, HONCHO = "config.yaml", ".env", "honcho.json"
Keys = tuple[str, ...]


class Setting(Wire):
    """A key that fleetmem owns, in one of the files that Hermes writes too."""

    file: str
    keys: Keys
    value: Any = None  # text that starts with ~/ is a path on the host
    absent: bool = False  # it must not be there, since it would hold a key

    @property
    def name(self) -> str:
        return f"{self.file}: {'.'.join(self.keys)}"

    @property
    def is_secret(self) -> bool:
        return self.absent or "${" in str(self.value)


class Package(Wire):
    """Something that Hermes's interpreter must be able to import."""

    module: str
    requirement: tuple[str, ...]  # pip's arguments
    needed_by: str
    installs: bool = False  # `apply` installs a provider; Hermes's own extras are the user's


class ProfileSpec(Wire):
    agent: str
    home: str
    hermes: str | None
    provider: Provider
    user_id: str
    agent_id: str
    port: int
    write_turn_window: int = 1
    settings: tuple[Setting, ...] = ()
    files: dict[str, str] = {}  # whole files, by their path in the home
    links: dict[str, str] = {}  # each path in the home, and the module whose folder it leads to
    secrets: dict[str, str] = {}  # references, by variable
    packages: tuple[Package, ...] = ()
    folders: tuple[str, ...] = ()  # that must exist
    store: str | None = None  # Runtime Memory's
    server: str | None = None  # Honcho's

    @property
    def host_files(self) -> dict[str, str]:
        return {
            name: reference.removeprefix(HOST_FILE_PREFIX)
            for name, reference in self.secrets.items()
            if reference.startswith(HOST_FILE_PREFIX)
        }

    def value_of(self, file: str, *keys: str) -> Any:
        return next((s.value for s in self.settings if (s.file, s.keys) == (file, keys)), None)


class AppliedProfile(Wire):
    """`profiles/AGENT.json` under the host's root."""

    format: Literal[1] = 1
    spec: ProfileSpec
    # Talk from before these two went wherever the profile was wired then, and is not looked for.
    wired_at: float
    last_message: int
    changed_at: float = 0.0


def on_host(value: Any, user_home: str) -> Any:
    if isinstance(value, dict):
        return {key: on_host(item, user_home) for key, item in value.items()}
    if isinstance(value, list):
        return [on_host(item, user_home) for item in value]
    return user_home + value[1:] if isinstance(value, str) and value.startswith("~/") else value
