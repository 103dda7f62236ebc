"""What a host says of its profiles, and the question that has it say so."""

from collections.abc import Mapping
from typing import Any

from fleetmem.hermes.spec import AppliedProfile, ProfileSpec
from fleetmem.hermes.wiki import JOB_PREFIX
from fleetmem.host.archive.rules import EntryState
from fleetmem.protocol.requests import Arrival
from fleetmem.protocol.wire import Wire

LOOK_BACK = 7 * 86400.0  # how much of an agent's talk the checks compare
_TRIED_VERSIONS = ("0.19.0", "0.22.")


class File(Wire):
    """With neither, it does not exist."""

    text: str | None = None
    error: str | None = None


class GatewayUnit(Wire):
    name: str
    system: bool
    installed: bool
    drop_in: str
    writable: bool


class UnitState(Wire):
    """What systemd says of a gateway's unit."""

    unit: GatewayUnit
    error: str | None = None
    failed: bool = False  # and systemd has given up
    restarts: int = 0  # by systemd, since it was last started by hand
    up_for: float | None = None  # None while it is stopped, and 0 between two runs


class Gateway(Wire):
    pid: int
    started_at: float | None
    served_profiles: tuple[str, ...] = ()
    home: str = ""  # the one that launched it
    unit: GatewayUnit | None = None  # that home's, if one is installed


class Home(Wire):
    files: dict[str, File]
    managed_folder: str = "/etc/hermes"
    managed_files: dict[str, File] = {}
    gateway: Gateway | None = None  # that serves it, whichever home launched that
    unit_state: UnitState | None = None  # of its own unit, if one is installed


class Installation(Wire):
    problem: str | None = None
    program: str = ""
    python: str = ""
    packages: dict[str, str] = {}  # folders, by module
    runtime: tuple[str, ...] = ()  # the command that runs one more argument as Python, inside Hermes
    version: str = ""
    launcher: bool = False  # Hermes rebuilds its environments, so nothing put in one or linked to one lasts
    one_gateway: bool = False  # one process serves all profiles, whatever multiplex_profiles says
    secrets_command: bool = False
    terminal_temp_dir: bool = False  # its terminal has a variable of its own for that
    bundles_honcho: bool = True

    @property
    def untested(self) -> str | None:
        """What to say of a Hermes that fleetmem has not been tried with."""
        if self.problem or self.version.startswith(_TRIED_VERSIONS):
            return None
        return f"Hermes {self.version or 'of an unknown version'} is untested"


class PluginLink(Wire):
    target: str | None
    exists: bool
    loads: bool


class HeldKeys(Wire):
    file: str | None
    written_at: float | None = None
    held: tuple[str, ...] = ()
    stale: tuple[str, ...] = ()
    unreadable: tuple[str, ...] = ()  # host files
    multiline: tuple[str, ...] = ()


class Turn(Wire):
    key: str
    message: int
    session: str
    source: str
    asked_at: float
    ended_at: float
    fingerprint: str


class Talk(Wire):
    error: str | None = None
    last_message: int = 0
    turns: tuple[Turn, ...] = ()


class SpoolFacts(Wire):
    error: str | None = None
    waiting: tuple[Arrival, ...] = ()  # oldest first, each at the time when it was made
    refused: int = 0


class LastSaved(Wire):
    error: str | None = None
    at: float | None = None


class ArchiveFacts(Wire):
    error: str | None = None
    counts: dict[EntryState, int] = {}
    oldest_promoted_at: float | None = None
    hook_blocked_by: str | None = None


class CronJobFacts(Wire):
    id: str
    name: str
    schedule: str
    prompt: str
    model: str | None
    paused: bool
    failed: bool  # its last run


class WikiFacts(Wire):
    missing: tuple[str, ...] = ()  # of the skeleton
    server_found: bool = True
    jobs: tuple[CronJobFacts, ...] = ()  # fleetmem's, even in a profile that has no wiki any more
    jobs_error: str | None = None


class ProfileFacts(Wire):
    home: str  # with links resolved
    top: str  # the default profile's home, of which this one may be a sub-folder
    installation: Installation
    keys: HeldKeys
    active_profile: str = ""
    files: dict[str, File] = {}
    links: dict[str, PluginLink] = {}
    missing_folders: tuple[str, ...] = ()
    unreadable_memories: tuple[str, ...] = ()
    unit: GatewayUnit | None = None
    drop_in: File = File()
    talk: Talk = Talk()
    spool: SpoolFacts = SpoolFacts()
    has_honcho_plugin: bool = False
    is_another_users: bool = False
    store: LastSaved | None = None
    server_problem: str | None = None
    used: dict[str, int | None]  # characters, by memory file
    archive: ArchiveFacts = ArchiveFacts()
    wiki: WikiFacts = WikiFacts()


class ProfileSurvey(Wire):
    at: float
    user_home: str
    records: dict[str, AppliedProfile]
    profiles: dict[str, ProfileFacts]
    homes: dict[str, Home]  # the profiles' own, and their neighbours'


def keys_for(spec: ProfileSpec, secrets: Mapping[str, str]) -> dict[str, Any]:
    """The arguments of the host's functions for keys. `secrets` has values by reference."""
    values = {name: secrets[reference] for name, reference in spec.secrets.items() if reference in secrets}
    return {"values": values, "host_files": spec.host_files}


def question(spec: ProfileSpec, secrets: Mapping[str, str]) -> dict[str, Any]:
    return {
        "home": spec.home,
        "hermes": spec.hermes,
        "modules": [package.module for package in spec.packages],
        "files": list(spec.files),
        "links": list(spec.links),
        "folders": list(spec.folders),
        "keys": keys_for(spec, secrets),
        "look_back": LOOK_BACK,
        "store": spec.store,
        "server": spec.server and f"{spec.server}/health",
        "wiki": {
            "skeleton": list(spec.wiki.skeleton) if spec.wiki else [],
            "server": spec.wiki and spec.wiki.server,
            "job_prefix": JOB_PREFIX,
        },
    }
