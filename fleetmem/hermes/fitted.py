"""Adds to a profile's spec what depends on its host: paths in the runtime folder, and the kind of Hermes."""

import shlex
from collections.abc import Iterator

from fleetmem.hermes.spec import CONFIG, ENV, FLEETMEM, ProfileSpec, Setting, on_host
from fleetmem.hermes.survey import ProfileFacts
from fleetmem.hermes.wanted import AWAIT_KEYS, is_withheld_from_terminal
from fleetmem.host.hermes.keys import TOKEN, temp_folder, token_file

SECRETS_COMMAND = ("secrets", "command", "command")


def fitted(spec: ProfileSpec, facts: ProfileFacts, user_home: str) -> ProfileSpec:
    """The host records the result, which `fleetmem run` fits again: so fitting twice changes nothing."""
    added = _settings(spec, facts, facts.keys.file, user_home) if facts.keys.file else ()
    settings = {(setting.file, setting.keys): setting for setting in (*spec.settings, *added)}
    return spec.model_copy(update={"settings": tuple(settings.values())})


def awaiting_keys(spec: ProfileSpec, home: str, keys: str, user_home: str) -> list[str]:
    """The arguments of `sh` that wait for the keys' file, or make it if the host's own files hold every key."""
    words = [f"{home}/{AWAIT_KEYS}", keys]
    if set(spec.host_files) == set(spec.variables):
        for name, path in spec.host_files.items():
            words += [name, on_host(path, user_home)]
    return words


def is_foreign_command(command: object) -> bool:
    """Whether a `secrets.command` is the user's own."""
    return isinstance(command, str) and bool(command.strip()) and not command.endswith("# fleetmem")


def _settings(spec: ProfileSpec, facts: ProfileFacts, keys: str, user_home: str) -> Iterator[Setting]:
    hermes = facts.installation
    if TOKEN in spec.secrets:
        yield Setting(file=FLEETMEM, keys=("token_file",), value=str(token_file(keys)))
    if not all(map(is_withheld_from_terminal, spec.variables)):  # which saves its environment in a temp file
        name = "TERMINAL_TEMP_DIR" if hermes.terminal_temp_dir else "TMPDIR"
        yield Setting(file=ENV, keys=(name,), value=str(temp_folder(keys)))
    if (
        spec.variables
        and hermes.secrets_command
        and not is_foreign_command(spec.value_of(CONFIG, *SECRETS_COMMAND))
    ):
        command = _printing(keys, awaiting_keys(spec, facts.home, keys, user_home))
        # The process's own variables have the same names, and are those of the profile that launched it.
        for key, value in {"enabled": True, "command": command, "override_existing": True}.items():
            yield Setting(file=CONFIG, keys=("secrets", "command", key), value=value)


def _printing(keys: str, awaiting: list[str]) -> str:
    """Hermes strips quotes, and undoes no backslash. After a failure it asks again at each turn."""
    is_there = f"[ -O {shlex.quote(keys)} ]"
    if len(awaiting) > 2:
        is_there += f" || {shlex.join(['sh', *awaiting])}"
    return rf"{is_there} && LC_ALL=C sed 's/\\\(.\)/\1/g' {shlex.quote(keys)} # fleetmem"
