"""The keys of inventory.yaml, as the user writes them."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

from fleetmem.inventory.addresses import ListenAddresses
from fleetmem.inventory.console import ConsoleKeys
from fleetmem.inventory.model import SupervisorKind
from fleetmem.inventory.notify import Destination
from fleetmem.inventory.profile import Profile
from fleetmem.inventory.replica import ReplicaKeys
from fleetmem.inventory.section import Section
from fleetmem.inventory.sidecar_keys import SidecarKeys
from fleetmem.inventory.values import (
    ControllerPath,
    HostPath,
    Identifier,
    Line,
    LocalSecretReference,
    Name,
    SecretReference,
    SshTarget,
    Url,
)
from fleetmem.protocol.spec import GateClient

FORMAT = 1


def _format(version: int) -> int:
    if version != FORMAT:
        raise ValueError(f"this fleetmem reads only format {FORMAT}. Write {FORMAT}, or upgrade fleetmem.")
    return version


def _keys_or_none(value: object, info: ValidationInfo) -> object:
    if isinstance(value, str) and value != "none":
        raise ValueError(
            f"must hold keys, or be the word none. Write `{info.field_name}: none` for a host without one."
        )
    return None if value == "none" else value


def _blank_is_default(value: object) -> object:
    return {} if value is None else value


def _ascii(text: str) -> str:
    if not text.isascii():
        raise ValueError("has a character that is not ASCII. Retype it.")
    return text


class AppRoleKeys(Section):
    role_id: LocalSecretReference
    """An `env:` or `file:` reference."""
    secret_id: LocalSecretReference
    """An `env:` or `file:` reference."""
    mount: Line = "approle"
    """Where the auth method is mounted, below `auth/`."""


class VaultKeys(Section):
    address: Url | None = None
    """By default, `VAULT_ADDR`."""
    token: LocalSecretReference | None = None
    """An `env:` or `file:` reference. By default, `VAULT_TOKEN`, then `~/.vault-token`."""
    approle: AppRoleKeys | None = None
    """Log in with AppRole, in place of a token."""
    ca_file: ControllerPath | None = None
    """The authority that signed Vault's certificate. By default, `VAULT_CACERT`, then `VAULT_CAPATH`."""
    namespace: Annotated[Line, AfterValidator(_ascii)] | None = None
    """By default, `VAULT_NAMESPACE`."""


class HostKeys(Section):
    ssh: SshTarget | None = None
    """`HOST`, `USER@HOST` or `ssh://USER@HOST:PORT`, for your own `ssh`. Without it, this machine."""
    groups: tuple[Name, ...] = ()
    """Further names by which `--limit` picks this host."""
    supervisor: SupervisorKind = SupervisorKind.SYSTEMD
    """`systemd`, or `process` for a detached process, which only a running controller starts again."""
    root: HostPath = "~/.local/share/fleetmem"
    """The folder for all of fleetmem's files on the host."""
    port: int = Field(19527, ge=1, le=65535)
    """The loopback port that agents use."""
    listen: ListenAddresses = ()
    """Further IP addresses of the host on which that port is open, such as one in a tailnet or on a container
    bridge. There every request needs an agent's `token`, and travels as [plain HTTP](access.md)."""
    data_dir: HostPath | None = None
    """Where the bank lies (`MEMORY_DATA_DIR`); it may already exist. By default, `bank` in the root."""
    python: HostPath | None = None
    """The interpreter of an environment that already has Hy-Memory. It is never changed."""
    managed: bool = True
    """False for a sidecar started by hand: it is checked and alerted on, never changed or digested."""
    shared_user: bool = False
    """Let agents on this host share a `user_id`, although their facts and schemas then leak to each other."""
    spend_limit: float | None = Field(None, gt=0)
    """What the host may spend in a day, in the money of `price`. Beyond it, writes and digests wait for the
    next day, which begins at midnight in the time zone of the digest policy."""
    sidecar: Annotated[
        SidecarKeys | None,
        BeforeValidator(_keys_or_none, json_schema_input_type=SidecarKeys | Literal["none"] | None),
    ] = SidecarKeys()
    """Merged over the fleet's `sidecar`, key by key. `none` for a host that has only profiles."""
    replica: Annotated[
        ReplicaKeys | None,
        BeforeValidator(_keys_or_none, json_schema_input_type=ReplicaKeys | Literal["none"] | None),
    ] = ReplicaKeys()
    """Merged over the fleet's `replica`, key by key. `none` turns it off for this host."""


class AgentKeys(Section):
    host: str
    """The name of its host."""
    profile: str | None = None
    """The name of its profile. Without one, the agent is only a namespace, for any other client."""
    user_id: Identifier | None = None
    """By default, `USER-NAME`."""
    agent_id: Identifier | None = None
    """By default, the agent's name."""
    home: HostPath | None = None
    """The profile's folder. By default, `~/.hermes/profiles/NAME`."""
    token: SecretReference | None = None
    """A reference to this agent's [token](access.md). Its memories then need the token, and the token reaches
    nothing else."""
    client: GateClient | None = None
    """For an agent without a profile, the [client](access.md#other-clients) that searches are answered for:
    `hermes-plugin`, which is the default, `hy-memory-provider` or `openclaw`."""
    wait_for_store: bool = False
    """Answer this agent's writes with Hy-Memory's own reply, not as soon as they are in the journal."""
    spend_limit: float | None = Field(None, gt=0)
    """What this agent may spend in a day. Beyond it, its writes and digests wait, and other agents go on."""


_Host = Annotated[HostKeys, BeforeValidator(_blank_is_default, json_schema_input_type=HostKeys | None)]
_Profile = Annotated[Profile, BeforeValidator(_blank_is_default, json_schema_input_type=Profile | None)]


class InventoryKeys(Section):
    version: Annotated[int, AfterValidator(_format)]
    """The format of this file: 1."""
    user: Identifier
    """Whose agents these are. Default user ids start with it."""
    vault: VaultKeys = VaultKeys()
    """How to reach Vault. What is left out comes from the `VAULT_*` variables, or OpenBao's `BAO_*`."""
    sidecar: SidecarKeys = SidecarKeys()
    """Hy-Memory's settings, for every host. A required key may be given here or on each host."""
    replica: Annotated[
        ReplicaKeys | None,
        BeforeValidator(_keys_or_none, json_schema_input_type=ReplicaKeys | Literal["none"] | None),
    ] = None
    """Where every host keeps its [replica](replica.md), from which `recover` brings it back."""
    hosts: dict[Name, _Host]
    """One host is one sidecar. Two on a machine each need their own `root` and `port`."""
    profiles: dict[Name, _Profile] = {}
    """What a Hermes profile holds. Several agents may use one."""
    agents: dict[Name, AgentKeys] = {}
    """Each agent has a namespace of its own on one host."""
    notify: tuple[Destination, ...] = ()
    """Where alerts go: Apprise URLs, or secret references to them."""
    console: ConsoleKeys = ConsoleKeys()
    """How the [console](console.md) is reached from other machines."""
