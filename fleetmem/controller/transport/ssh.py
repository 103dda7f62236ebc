"""Carries calls to a host through the system's ssh, with the user's own config, keys and known hosts."""

import hashlib
import os
import random
import re
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fleetmem.controller.transport.base import HostUnreachableError, Progress, silent
from fleetmem.controller.transport.exchange import REMOTE_COMMAND, Exchange, exchange, payload
from fleetmem.errors import BadInputError, FleetmemError
from fleetmem.host.system.secrets import is_private

_OPTIONS = (
    "BatchMode=yes",
    "ConnectTimeout=15",
    "ServerAliveInterval=10",
    "ServerAliveCountMax=3",
    "ControlMaster=auto",
    "ControlPersist=120",  # Longer than a watch interval, so the controller's connections stay warm.
    # What a user's config may ask for that suits only their own logins:
    "ClearAllForwardings=yes",
    "ForwardAgent=no",
    "ForwardX11=no",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
    "RequestTTY=no",
    "LogLevel=INFO",
)
# An older ssh refuses these. IgnoreUnknown would not do: it would replace the user's own.
_OPTIONS_SINCE_8_7 = ("SessionType=default", "StdinNull=no", "ForkAfterAuthentication=no")
_CHATTER = ("Authenticated to ", "Authenticated using ", "Transferred: ", "Bytes per second")
_RETRY_PAUSES = (0.2, 0.4, 0.8, 1.6, 3.2)
_SSH_FAILED, _COMMAND_NOT_FOUND = 255, 127
_PYTHON_FIX = (
    "Install Python 3.11 or later as `python3` on the PATH of ssh logins (Debian: apt install python3)."
)


class SshTransport:
    """One round trip for each call, over a connection that is shared between calls and commands."""

    _ssh_is_old = False  # learnt from its first complaint

    def __init__(self, target: str) -> None:
        if not re.fullmatch(r"[^\s-]\S*", target) or not target.isprintable():
            raise BadInputError(
                f"{target!r} is not an SSH target. Use HOST, USER@HOST or ssh://USER@HOST:PORT."
            )
        self.target = target

    def run(
        self, name: str, arguments: Mapping[str, Any], timeout: float, progress: Progress = silent
    ) -> Any:
        """A call that outlasts the timeout or the connection runs on to its end on the host."""
        deadline = time.monotonic() + timeout
        sent = payload(name, arguments)

        def attempt() -> Exchange:
            # At INFO, newer clients do not say that a server hung up before its greeting.
            return exchange(self.command(REMOTE_COMMAND, "-oLogLevel=VERBOSE"), sent, deadline, progress)

        seen = attempt()
        if not seen.started and b"command-line: line 0: Bad configuration option" in seen.stderr:
            SshTransport._ssh_is_old = True
            seen = attempt()
        for pause in _RETRY_PAUSES:
            if not _was_turned_away(seen) or time.monotonic() + 2 * pause > deadline:
                break
            time.sleep(pause * random.uniform(0.5, 1.5))
            seen = attempt()
        return _result(self.target, seen, timeout)

    def command(self, remote_command: str, *overrides: str) -> list[str]:
        """`overrides` are options that stand before the usual ones, since the first value counts."""
        ssh = shutil.which("ssh")
        if ssh is None:
            raise HostUnreachableError(
                f"ssh {self.target}: this machine has no ssh. Install OpenSSH's client."
            )
        config = os.path.expanduser(os.environ.get("FLEETMEM_SSH_CONFIG", ""))
        # %C leaves out the alias and the config, yet two aliases may reach two machines at one address.
        route = hashlib.sha256(os.fsencode(f"{config}\0{self.target}")).hexdigest()[:8]
        newer = () if self._ssh_is_old else _OPTIONS_SINCE_8_7
        options = (*_OPTIONS, *newer, f"ControlPath={_control_folder()}/{route}%C")
        flags = [*(["-F", config] if config else []), *(f"-o{option}" for option in options)]
        return [ssh, *overrides, *flags, "--", self.target, remote_command]


def _control_folder() -> Path:
    """Short, since ssh takes a socket path of 90 bytes at most; private, since a socket is a login."""
    runtime = os.environ.get("XDG_RUNTIME_DIR", "")
    usable = re.fullmatch(r"/[\w./-]{1,26}", runtime, re.ASCII) and is_private(Path(runtime))
    folder = Path(runtime, "fleetmem-ssh") if usable else Path(f"/tmp/fleetmem-ssh-{os.getuid()}")
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise HostUnreachableError(f"cannot make a folder for SSH connections: {error}") from error
    if not is_private(folder):
        raise HostUnreachableError(f"{folder} is for SSH connections, but is not yours alone. Remove it.")
    return folder


def _was_turned_away(seen: Exchange) -> bool:
    """A busy sshd (MaxStartups) hangs up before the greeting. Nothing has run, so trying again is safe."""
    return seen.exit_code == _SSH_FAILED and not seen.started and b"_exchange_identification" in seen.stderr


def _result(target: str, seen: Exchange, timeout: float) -> Any:
    match seen.answer:
        case ("result", value):
            return value
        case ("failed", message):
            raise FleetmemError(message)
        case ("old_python", version):
            raise FleetmemError(f"python3 on {target} is {version}. {_PYTHON_FIX}")
        case (_, _):
            raise HostUnreachableError(f"ssh {target}: something else on the host wrote into the answer.")
    if seen.exit_code is None:
        raise HostUnreachableError(f"ssh {target}: no answer within {timeout:g} s.{_reason(seen)}")
    if seen.started:
        raise HostUnreachableError(f"ssh {target}: cut off before the answer came.{_reason(seen)}")
    if seen.exit_code == _COMMAND_NOT_FOUND:
        raise FleetmemError(f"{target} has no python3. {_PYTHON_FIX}")
    if seen.exit_code == _SSH_FAILED:
        raise HostUnreachableError(f"ssh {target}:{_reason(seen) or ' the connection failed.'}{_hint(seen)}")
    raise HostUnreachableError(
        f"ssh {target}: the login ended early, with status {seen.exit_code}.{_reason(seen)} "
        "The account needs a shell whose start-up files leave stdin alone, and no forced command."
    )


def _reason(seen: Exchange) -> str:
    lines = [line.strip().removeprefix("ssh: ") for line in seen.stderr.decode(errors="replace").splitlines()]
    lines = [line for line in lines if line and not line.startswith(_CHATTER)]
    said = "".join(f" {line.rstrip('.')}." for line in lines[-3:])
    return "".join(filter(str.isprintable, said))


def _hint(seen: Exchange) -> str:
    if b"Host key verification failed" in seen.stderr:
        return " Log in once with ssh, to check the host's key."
    if b"Permission denied" in seen.stderr:
        return " fleetmem cannot ask for a password: use a key, with ssh-agent if it has a passphrase."
    return ""
