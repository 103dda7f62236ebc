"""The unit that keeps `fleetmem run` running on this machine."""

import os
import re
import shlex
import sys
from collections.abc import Collection, Mapping
from pathlib import Path

from fleetmem.controller.install.release import fingerprint
from fleetmem.controller.state.grants import named_for
from fleetmem.errors import BadInputError
from fleetmem.host.system import systemd
from fleetmem.inventory.model import Inventory
from fleetmem.packaged import UNITS
from fleetmem.secrets import vault_access

# What the unit may take from the operator's shell. Any user can read a unit's variables, so none is a secret.
_PATHS = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
    *(name for setting in vault_access.PATHS for name in vault_access.names(setting)),
)
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
_CARRIED = (
    *("HOME", "PATH", "TZ", "FLEETMEM_SSH_CONFIG", "FLEETMEM_PORT", "SSL_CERT_DIR", "no_proxy", "NO_PROXY"),
    *(name for setting in vault_access.SETTINGS for name in vault_access.names(setting)),
    *_PATHS,
    *_PROXIES,
)


def unit_name(inventory_file: Path) -> str:
    return f"fleetmem-controller-{fingerprint(str(inventory_file.resolve()))[:8]}.service"


def unit_text(inventory: Inventory, state_folder: Path, env_file: Path | None, *, system: bool) -> str:
    """Raises if the controller would start without a variable that it needs."""
    in_shell = {name: os.environ[name] for name in _CARRIED if os.environ.get(name)}
    with_password = {name for name in _PROXIES if "@" in in_shell.get(name, "")}
    carried = {
        name: os.path.abspath(value) if name in _PATHS else value
        for name, value in in_shell.items()
        if name not in with_password
    }
    given = {*carried, *_variables_in(env_file)}
    if missing := (needed_variables(inventory, given) | with_password) - given:
        remedy = f"Add them to {env_file}" if env_file else "Name a file that sets them, with --env-file"
        raise BadInputError(
            f"A service does not see this shell's variables, and the controller needs {', '.join(sorted(missing))}. "
            f"{remedy}, or use `file:` references. Nothing was changed."
        )
    options = ["-i", inventory.path, "--state-dir", state_folder]
    command = [sys.executable, "-I", "-m", "fleetmem", *options, "run"]
    values: Mapping[str, str] = {
        "COMMAND": " ".join(map(systemd.word, command)),
        "ENVIRONMENT": " ".join(systemd.quoted(f"{name}={value}") for name, value in carried.items()),
        "ENVIRONMENT_FILE": str(env_file or "").replace("%", "%%"),
    }
    template = (UNITS / "fleetmem-controller.service").read_text("utf-8")
    return systemd.render(template, values, system=system)


def needed_variables(inventory: Inventory, given: Collection[str] = ()) -> set[str]:
    def vault_variable(setting: str) -> str:
        name = next((n for n in vault_access.names(setting) if n in given), vault_access.name_in_use(setting))
        return f"env:{name}"

    vault, alerts = inventory.vault, inventory.policies.alerts
    hosts = [host for host in inventory.hosts.values() if host.managed]
    references = [
        *inventory.notify,
        *alerts.alertmanager,
        *filter(None, [alerts.heartbeat.watch, alerts.heartbeat.digest]),
        *(reference for host in hosts for reference in named_for(inventory, host)),
    ]
    if any(reference.startswith("vault:") for reference in references):
        references += [] if vault.address else [vault_variable("ADDR")]
        if vault.approle:
            references += [vault.approle.role_id, vault.approle.secret_id]
        elif vault.token or not (Path.home() / ".vault-token").exists():
            references.append(vault.token or vault_variable("TOKEN"))
    return {reference.removeprefix("env:") for reference in references if reference.startswith("env:")}


def _variables_in(env_file: Path | None) -> list[str]:
    if env_file is None:
        return []
    # systemd takes this setting as a pattern, with no quoting.
    if not re.fullmatch(r"[^*?\[\\]*\S", str(env_file)) or not str(env_file).isprintable():
        raise BadInputError(f"systemd cannot be given the path {env_file}. Choose a plainer one.")
    try:
        text, mode = env_file.read_text("utf-8", "replace"), env_file.stat().st_mode
    except OSError as error:
        raise BadInputError(f"{env_file}: {error.strerror}.") from error
    if mode & 0o077:
        raise BadInputError(
            f"{env_file} can be read by other users. Run: chmod 600 {shlex.quote(str(env_file))}"
        )
    if text.startswith("\ufeff") or "\0" in text:
        raise BadInputError(f"{env_file}: systemd reads only UTF-8 with no byte order mark. Save it so.")
    if exported := re.search(r"(?m)^\s*export\s+(\w+)=", text):
        raise BadInputError(f"{env_file}: systemd ignores `export {exported[1]}=`. Remove the word export.")
    return re.findall(r"(?m)^\s*(\w+)[ \t]*=[ \t]*\S", text)
