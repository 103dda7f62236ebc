"""The names that users type and match on, one to a line."""

import click

from fleetmem.checks.alert_names import AlertName, Severity
from fleetmem.checks.verdict import Status
from fleetmem.cli.main import main
from fleetmem.controller.rollout.plan import Action
from fleetmem.daemon.observe.host_state import HostState
from fleetmem.errors import ExitCode
from fleetmem.migrate.sources.rows import Reason
from fleetmem.protocol.windows import Outcome, WindowKind
from fleetmem.protocol.writes import WriteKind, WriteState
from fleetmem.web.metrics import FAMILIES
from fleetmem.wiki.judge import FindingKind

_WORDS = {
    "alert": AlertName,
    "severity": Severity,
    "check status": Status,
    "host state": HostState,
    "plan action": Action,
    "write kind": WriteKind,
    "write state": WriteState,
    "window kind": WindowKind,
    "window outcome": Outcome,
    "reason to drop a row": Reason,
    "wiki finding": FindingKind,
}


def commands(command=main, path="fleetmem"):
    yield path, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), f"{path} {name}")


def surface():
    lines = [f"{what}: {word}" for what, words in _WORDS.items() for word in words]
    lines += [f"exit code: {code.value} {code.name}" for code in ExitCode]
    lines += [f"metric: fleetmem_{name} {kind}" for name, (kind, _) in FAMILIES.items()]
    for path, command in commands():
        lines += [f"{path}: {line}" for line in _usage(command)]
    return sorted(lines)


def _usage(command):
    if not isinstance(command, click.Group) or command.invoke_without_command:
        yield "runs"
    arguments = [parameter for parameter in command.params if isinstance(parameter, click.Argument)]
    for parameter in command.params:
        names = [f"argument {arguments.index(parameter) + 1}"] if parameter in arguments else parameter.opts
        for name in names:
            yield f"takes {name}" + ("" if getattr(parameter, "is_flag", False) else " VALUE")
            yield from (f"takes {name} {choice}" for choice in getattr(parameter.type, "choices", ()))
            if parameter.multiple or parameter.nargs < 0:
                yield f"takes {name} several times"
            if parameter.required:
                yield f"requires {name}"
