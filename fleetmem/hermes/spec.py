"""What one agent's profile should hold. The host keeps the spec last applied."""

from typing import Any, Literal

from fleetmem.host.hermes.keys import TOKEN
from fleetmem.inventory.profile import ArchivePolicy, Provider
from fleetmem.protocol.spec import HOST_FILE_PREFIX
from fleetmem.protocol.wire import Wire

CONFIG, ENV, HONCHO, FLEETMEM = "config.yaml", ".env", "honcho.json", "fleetmem.json"
Keys = tuple[str, ...]


class Setting(Wire):
    """A key that fleetmem owns, in one of the files that Hermes writes too."""

    file: str
    keys: Keys
    value: Any = None  # text that starts with ~/ is a path on the host
    absent: bool = False  # it must not be there, since it would hold a key
    # Set for a list that the user may add to: `value` is one item of it, and items with this text are fleetmem's.
    item_mark: str | None = None

    def others_in(self, found: Any) -> list[Any]:
        items = found if isinstance(found, list) else []
        return [item for item in items if self.item_mark and self.item_mark not in str(item)]

    def wanted_over(self, found: Any, user_home: str) -> Any:
        """What the key should hold, where it holds `found` now."""
        if self.item_mark is None:
            return on_host(self.value, user_home)
        others = self.others_in(found)
        own = [item for item in found if item not in others] if isinstance(found, list) else []
        # Hermes may add keys of its own to an item.
        is_right = len(own) == 1 and isinstance(own[0], dict) and own[0] | self.value == own[0]
        return found if is_right else [*others, self.value]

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


class CronJob(Wire):
    name: str
    schedule: str
    prompt: str
    model: str | None  # Hermes refuses to run a job that names none, once the profile's model has changed


class WikiSpec(Wire):
    path: str
    stale_days: int
    server: str  # the program
    skeleton: dict[str, str | None]  # made where missing, and never changed; None is a folder
    jobs: tuple[CronJob, ...]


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
    archive: ArchivePolicy = ArchivePolicy.OFF  # as in format 1, which had no hook
    archive_delay: float = 0.0
    wiki: WikiSpec | None = None

    @property
    def variables(self) -> dict[str, str]:
        """The secrets that Hermes gets as variables: all but the agent's token."""
        return {name: reference for name, reference in self.secrets.items() if name != TOKEN}

    @property
    def host_files(self) -> dict[str, str]:
        return {
            name: reference.removeprefix(HOST_FILE_PREFIX)
            for name, reference in self.secrets.items()
            if reference.startswith(HOST_FILE_PREFIX)
        }

    @property
    def token_file(self) -> str | None:
        """On the host. It is known once the spec has been fitted to it."""
        return self.value_of(FLEETMEM, "token_file") or None

    def value_of(self, file: str, *keys: str) -> Any:
        return next((s.value for s in self.settings if (s.file, s.keys) == (file, keys)), None)


class AppliedProfile(Wire):
    """`profiles/AGENT.json` under the host's root."""

    format: Literal[1, 2] = 2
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
