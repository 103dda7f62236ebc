"""From the inventory to a profile's spec. Each part of a profile is one function in PARTS."""

import posixpath
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fleetmem.errors import BadInputError
from fleetmem.hermes import wiki
from fleetmem.hermes.spec import CONFIG, ENV, FLEETMEM, HONCHO, Keys, Package, ProfileSpec, Setting, WikiSpec
from fleetmem.host.hermes import memory_hook, provider
from fleetmem.host.hermes.keys import TOKEN
from fleetmem.host.saved_text import decoded
from fleetmem.inventory.model import Agent, Host, Inventory
from fleetmem.inventory.profile import ArchivePolicy, McpServer, Profile, Provider
from fleetmem.inventory.section import leaves
from fleetmem.packaged import UNITS
from fleetmem.protocol.spec import HOST_FILE_PREFIX, NO_KEY

APPROVED_HOOKS = "shell-hooks-allowlist.json"
AWAIT_KEYS = "fleetmem/await-keys.sh"
MEMORY_HOOK = "fleetmem/memory_hook.py"
NAME_IN_HERMES = {
    Provider.FLEETMEM: "fleetmem",
    Provider.HY_MEMORY: "hy-memory",
    Provider.RUNTIME_MEMORY: "runtimememory",
    Provider.HONCHO: "honcho",
    Provider.NONE: "",
}
_SHIM = '''"""Written by fleetmem. Hermes finds a MemoryProvider by its folder here, not by its entry point."""

from runtime_memory.hermes import register

__all__ = ["register"]
'''


@dataclass
class ProfileDraft:
    agent: Agent
    profile: Profile
    host: Host
    home: str
    settings: dict[tuple[str, Keys], Setting] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict)
    packages: dict[str, Package] = field(default_factory=dict)
    store: str | None = None
    server: str | None = None
    wiki: WikiSpec | None = None

    def own(self, file: str, *section: str, **values: Any) -> None:
        """A value of None is not owned."""
        for key, value in values.items():
            if value is not None:
                self.add(Setting(file=file, keys=(*section, key), value=value))

    def add(self, setting: Setting) -> None:
        self.settings[setting.file, setting.keys] = setting

    def secret(self, variable: str, reference: str) -> str:
        """Returns what stands for it in config.yaml."""
        self.secrets[variable] = reference
        self.add(Setting(file=ENV, keys=(variable,), absent=True))  # a line there would win
        return f"${{{variable}}}"

    def need(self, module: str, *requirement: str, by: str, installs: bool = False) -> None:
        self.packages[module] = Package(
            module=module, requirement=requirement, needed_by=by, installs=installs
        )


def wanted_profiles(inventory: Inventory, host: Host) -> list[ProfileSpec]:
    agents = (agent for agent in inventory.agents.values() if agent.host == host.name and agent.profile)
    return [wanted_profile(inventory, agent) for agent in agents]


def wanted_profile(inventory: Inventory, agent: Agent) -> ProfileSpec:
    assert agent.profile and agent.home
    draft = ProfileDraft(agent, inventory.profiles[agent.profile], inventory.hosts[agent.host], agent.home)
    for part in PARTS:
        part(draft)
    return ProfileSpec(
        agent=agent.name,
        home=agent.home,
        hermes=draft.profile.hermes,
        provider=draft.profile.provider,
        user_id=agent.user_id,
        agent_id=agent.agent_id,
        port=draft.host.port,
        write_turn_window=draft.profile.write_turn_window,
        settings=tuple(draft.settings.values()),
        files=draft.files,
        links=draft.links,
        secrets=draft.secrets,
        packages=tuple(draft.packages.values()),
        folders=draft.profile.skills or (),
        store=draft.store,
        server=draft.server,
        archive=draft.profile.archive,
        archive_delay=draft.profile.archive_delay.total_seconds(),
        wiki=draft.wiki,
    )


def hidden_variable(purpose: str) -> str:
    """Hermes's terminal tool saves its environment to a file, but withholds names of this shape from it."""
    return f"AUXILIARY_FLEETMEM_{re.sub('[^A-Z0-9]', '_', purpose.upper())}_API_KEY"


def is_withheld_from_terminal(variable: str) -> bool:
    """Of the variables that fleetmem sets by itself. One under a profile's `secrets` may be any."""
    return variable.startswith("AUXILIARY_FLEETMEM_") or variable in ("ANTHROPIC_API_KEY", "HONCHO_API_KEY")


def honcho_host(home: str) -> str:
    """The block of honcho.json that Hermes reads for this home."""
    parent, name = posixpath.split(home)
    return f"hermes_{name.strip('_')}" if posixpath.basename(parent) == "profiles" else "hermes"


def add_mcp_server(draft: ProfileDraft, name: str, server: McpServer) -> None:
    env = server.env | {
        variable: draft.secret(hidden_variable(f"mcp_{name}_{variable}"), reference)
        for variable, reference in server.secrets.items()
    }
    here = ("mcp_servers", name)
    draft.own(CONFIG, *here, command=server.command, url=server.url)
    draft.own(CONFIG, *here, args=list(server.args) if server.command else None)
    for variable, value in env.items():
        draft.add(Setting(file=CONFIG, keys=(*here, "env", variable), value=value))
    if server.tools:
        # Hermes adds four tools of its own for a server's resources and prompts, whatever the list says.
        draft.own(CONFIG, *here, "tools", include=list(server.tools), resources=False, prompts=False)
    draft.need("mcp", "mcp==1.26.0", by="mcp_servers")


def _free_config(draft: ProfileDraft) -> None:
    for keys, value in leaves(draft.profile.config):
        draft.add(Setting(file=CONFIG, keys=keys, value=value))
    for variable, reference in draft.profile.secrets.items():
        draft.secret(variable, reference)


def _model(draft: ProfileDraft) -> None:
    if model := draft.profile.model:
        key = NO_KEY if model.api_key == NO_KEY else draft.secret(hidden_variable("model"), model.api_key)
        draft.own(
            CONFIG, "model", provider="custom", default=model.name, base_url=model.base_url, api_key=key
        )


def _built_in_memory(draft: ProfileDraft) -> None:
    profile = draft.profile
    draft.own(
        CONFIG,
        "memory",
        provider=NAME_IN_HERMES[profile.provider],
        memory_char_limit=profile.memory_char_limit,
        user_char_limit=profile.user_char_limit,
        nudge_interval=profile.nudge_interval,
    )


def _soul_and_tools(draft: ProfileDraft) -> None:
    profile = draft.profile
    if profile.soul:
        try:
            draft.files["SOUL.md"] = decoded(profile.soul.read_bytes())
        except (OSError, UnicodeDecodeError) as error:
            why = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
            key = f"profiles.{draft.agent.profile}.soul"
            raise BadInputError(f"{key}: cannot read {profile.soul}: {why}.") from None
    if profile.skills is not None:
        draft.own(CONFIG, "skills", external_dirs=list(profile.skills))
    for name, server in profile.mcp_servers.items():
        add_mcp_server(draft, name, server)


def _eviction_hook(draft: ProfileDraft) -> None:
    if draft.profile.archive is ArchivePolicy.OFF:
        return
    draft.files[MEMORY_HOOK] = Path(memory_hook.__file__).read_text(encoding="utf-8")
    path = f"{draft.home}/{MEMORY_HOOK}"
    word = f"~/{shlex.quote(path[2:])}" if path.startswith("~/") else shlex.quote(path)
    # Only a hook's output or its status 2 can block a tool, so neither reaches Hermes, however it breaks.
    command = shlex.join(["sh", "-c", f"exec >/dev/null; timeout 4 python3 -I -S {word} || exit 1"])
    hook = {"matcher": "memory", "command": command, "timeout": 5}
    approval = {"event": "pre_tool_call", "command": command}  # hooks_auto_accept would approve every hook
    for file, keys, item in (
        (CONFIG, ("hooks", "pre_tool_call"), hook),
        (APPROVED_HOOKS, ("approvals",), approval),
    ):
        whole = draft.settings.get((file, keys))  # the profile's `config` may give the list
        if whole and isinstance(whole.value, list):
            draft.add(whole.model_copy(update={"value": [*whole.value, item]}))
        else:
            draft.add(Setting(file=file, keys=keys, value=item, item_mark=MEMORY_HOOK))


def _wiki(draft: ProfileDraft) -> None:
    if (wanted := draft.profile.wiki) is None:
        return
    program, *arguments = wanted.server or wiki.FILESYSTEM_SERVER
    add_mcp_server(draft, wiki.SERVER, McpServer(command=program, args=(*arguments, wanted.path)))
    model = draft.profile.model
    draft.wiki = WikiSpec(
        path=wanted.path,
        stale_days=wanted.stale_days,
        server=program,
        skeleton=wiki.skeleton(wanted),
        jobs=tuple(wiki.upkeep(wanted, model.name if model else None)),
    )


def _fleetmem(draft: ProfileDraft) -> None:
    if draft.profile.provider is not Provider.FLEETMEM:
        return
    agent, source = draft.agent, Path(provider.__file__).parent
    for file in sorted([*source.glob("*.py"), *source.glob("*.yaml")]):
        draft.files[f"plugins/fleetmem/{file.relative_to(source)}"] = file.read_text(encoding="utf-8")
    draft.own(FLEETMEM, version=1, url=f"http://127.0.0.1:{draft.host.port}")
    draft.own(FLEETMEM, user_id=agent.user_id, agent_id=agent.agent_id)
    draft.own(FLEETMEM, recall_characters=draft.profile.recall_characters)
    token_file = None
    if agent.token and agent.token.startswith(HOST_FILE_PREFIX):
        token_file = agent.token.removeprefix(HOST_FILE_PREFIX)  # so a reboot needs no controller
    elif agent.token:
        draft.secrets[TOKEN] = agent.token  # `fitted` names its file, which depends on the host
    draft.add(Setting(file=FLEETMEM, keys=("token_file",), value=token_file))


def _hy_memory(draft: ProfileDraft) -> None:
    if draft.profile.provider is not Provider.HY_MEMORY:
        return
    assert draft.host.spec
    draft.own(
        ENV,
        HY_MEMORY_USER_ID=draft.agent.user_id,
        HY_MEMORY_AGENT_ID=draft.agent.agent_id,
        HY_MEMORY_SERVER_URL=f"http://127.0.0.1:{draft.host.port}",
        HY_MEMORY_MODE=str(draft.host.spec.sidecar.mode),
        HY_MEMORY_WRITE_TURN_WINDOW=str(draft.profile.write_turn_window),
        HY_MEMORY_AUTO_START_SERVER="false",
        # After this many failures the plugin kills whatever holds the port. It has no switch for that.
        HY_MEMORY_MAX_CONSEC_FAILURES="1000000000",
    )
    draft.links["plugins/hy-memory"] = "hy_memory_hermes"
    # The plugin only speaks HTTP, though it declares all of Hy-Memory as a dependency.
    draft.need("hy_memory_hermes", "--no-deps", "hermes-hy-memory==0.2.8", by="the provider", installs=True)


def _runtime_memory(draft: ProfileDraft) -> None:
    if draft.profile.provider is not Provider.RUNTIME_MEMORY:
        return
    wanted = draft.profile.runtime_memory
    draft.store = wanted.store or f"{draft.home}/runtime-memory/memories.db"
    draft.own(
        ENV, RUNTIME_MEMORY_DB=draft.store, RUNTIME_MEMORY_EXTRACT_ON_END=str(bool(wanted.extract)).lower()
    )
    draft.files["plugins/runtimememory/__init__.py"] = _SHIM
    draft.need("runtime_memory", "runtime-memory==4.0.1", by="the provider", installs=True)
    if extract := wanted.extract:
        draft.own(ENV, RUNTIME_MEMORY_EXTRACTION_MODEL=extract.model, ANTHROPIC_BASE_URL=extract.base_url)
        draft.secret("ANTHROPIC_API_KEY", extract.api_key)
        draft.need("anthropic", "anthropic==0.87.0", by="runtime_memory.extract")


def _honcho(draft: ProfileDraft) -> None:
    if draft.profile.provider is not Provider.HONCHO:
        return
    honcho, agent, block = draft.profile.honcho, draft.agent, ("hosts", honcho_host(draft.home))
    if honcho is None:
        raise BadInputError(
            f"profiles.{agent.profile}: say where Honcho is, with `honcho: {{base_url: URL}}`."
        )
    draft.server = honcho.base_url
    draft.own(HONCHO, baseUrl=honcho.base_url)
    draft.own(HONCHO, *block, enabled=True, workspace=honcho.workspace)
    draft.own(HONCHO, *block, peerName=agent.user_id, aiPeer=agent.agent_id)
    if honcho.api_key != NO_KEY:
        draft.secret("HONCHO_API_KEY", honcho.api_key)
        for section in ((), block):
            draft.add(Setting(file=HONCHO, keys=(*section, "apiKey"), absent=True))
    draft.need("honcho", "honcho-ai==2.2.0", by="the provider honcho")


def _waiting_for_keys(draft: ProfileDraft) -> None:
    if draft.secrets.keys() - {TOKEN}:
        draft.files[AWAIT_KEYS] = (UNITS / "hermes-await-keys.sh").read_text()


# The last one needs to know every secret.
PARTS: tuple[Callable[[ProfileDraft], None], ...] = (
    _free_config,
    _model,
    _built_in_memory,
    _soul_and_tools,
    _eviction_hook,
    _wiki,
    _fleetmem,
    _hy_memory,
    _runtime_memory,
    _honcho,
    _waiting_for_keys,
)
