"""The process that runs a command as an agent: in its Hermes home, with its keys, on its host."""

import os
import posixpath
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass

from pydantic import BaseModel

from fleetmem.controller.fleet import Fleet
from fleetmem.controller.profiles.survey import applied_profile
from fleetmem.controller.state.grants import Grants
from fleetmem.controller.transport.ssh import SshTransport
from fleetmem.errors import FleetmemError
from fleetmem.hermes.survey import Installation, keys_for
from fleetmem.host.hermes.survey import prepare_run
from fleetmem.inventory.model import Inventory
from fleetmem.secrets import vault_access

# Its arguments: the keys' file or nothing, the home, the folder that holds `hermes`, and the command.
_LAUNCH = (
    'if [ -n "$1" ]; then set -a; . "$1"; set +a; fi; '
    'export HERMES_HOME="$2" PATH="$3:$PATH"; shift 3; exec "$@"'
)


@dataclass(frozen=True)
class AgentProcess:
    command: list[str]
    environment: dict[str, str] = field(repr=False)
    warning: str | None


def launch_for(
    fleet: Fleet, agent: str, words: Sequence[str], grants: Grants, *, terminal: bool
) -> AgentProcess:
    """The keys travel through the runtime folder, and are on no command line."""
    link, applied = applied_profile(fleet, agent)
    spec = applied.spec
    grants.require(link.host, spec.secrets.values())
    keys = keys_for(spec, fleet.secrets.resolve(spec.secrets.values()))
    found = link.remote(prepare_run)(spec.home, spec.hermes, keys)
    installation = Installation.model_validate(found["installation"])
    if installation.problem:
        raise FleetmemError(
            f"{link.host.name}: {installation.problem}. Install it, or correct the profile's `hermes`."
        )
    words, warning = [installation.program if words[0] == "hermes" else words[0], *words[1:]], None
    if redirect := found["redirected_to"]:
        if posixpath.basename(words[0]) == "hermes" or words[0] == installation.program:
            words[1:1] = ["-p", "default"]
        else:
            warning = f"Hermes's active profile is {redirect}: to run as {agent}, say `hermes -p default`."
    folder = posixpath.dirname(installation.program)
    command = ["/bin/sh", "-c", _LAUNCH, "fleetmem", found["keys_file"] or "", found["home"], folder, *words]
    if link.host.ssh:
        over_ssh = SshTransport(link.host.ssh).command(
            shlex.join(command), *(["-t", "-oLogLevel=ERROR"] if terminal else [])
        )
        return AgentProcess(over_ssh, dict(os.environ), warning)
    return AgentProcess(command, without_secrets(os.environ, fleet.inventory), warning)


def without_secrets(environment: Mapping[str, str], inventory: Inventory) -> dict[str, str]:
    """An agent on this machine must not inherit the controller's own way into Vault, or others' keys."""
    held = (inventory.vault, inventory.notify, inventory.profiles, inventory.hosts, inventory.policies)
    referenced = (text.removeprefix("env:") for text in _texts_in(held) if text.startswith("env:"))
    withheld = {*vault_access.names("TOKEN"), *referenced}
    return {name: value for name, value in environment.items() if name not in withheld}


def _texts_in(value: object) -> Iterator[str]:
    """At any depth, so that a key which is added to the inventory is covered without a change here."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, BaseModel):
        yield from _texts_in(dict(value))
    elif is_dataclass(value):
        yield from _texts_in([getattr(value, each.name) for each in fields(value)])
    elif isinstance(value, Mapping):
        yield from _texts_in(list(value.items()))
    elif isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from _texts_in(item)
