"""The systemd manager that runs this account's units: the system's for root, and else the user's own."""

import os
import pwd
import re
import time
from collections.abc import Mapping
from pathlib import Path

from fleetmem.host import durable
from fleetmem.host.call import HostError, report_progress
from fleetmem.host.system import programs

_TIMEOUT = 480.0  # more than a unit's own time-outs to stop and to start
_MANAGER_TIMEOUT = 60.0


def word(text: object) -> str:
    """One argument of a command line in a unit, whatever it holds."""
    return quoted(text).replace("$", "$$")


def quoted(text: object) -> str:
    """One item of a setting that expands no variables."""
    escaped = re.sub(r'["\\\x00-\x1f\x7f]', lambda found: f"\\x{ord(found[0]):02x}", str(text))
    return '"' + escaped.replace("%", "%%") + '"'


def render(template: str, values: Mapping[str, object], *, system: bool) -> str:
    """Fills in each @NAME@. Lines that start with `#system: ` are for a system unit alone."""
    values = {"TARGET": "multi-user.target" if system else "default.target", **values}
    text = re.sub(r"(?m)^#system: (.*\n)", r"\1" if system else "", template)
    return re.sub(r"@([A-Z_]+)@", lambda found: str(values[found[1]]), text)


class Systemd:
    def __init__(self) -> None:
        self.is_system = os.getuid() == 0
        self.folder = Path("/etc/systemd/system") if self.is_system else Path.home() / ".config/systemd/user"
        self._scope = [] if self.is_system else ["--user"]
        self._runtime = Path(f"/run/user/{os.getuid()}")

    @property
    def user(self) -> str:
        return pwd.getpwuid(os.getuid()).pw_name

    @property
    def lingers(self) -> bool:
        """From logind's own file: while anyone is logged in, a manager runs either way."""
        return self.is_system or Path("/var/lib/systemd/linger", self.user).exists()

    def spelled(self, program: str, *arguments: str) -> str:
        return " ".join([program, *self._scope, *arguments])

    def require(self) -> None:
        """Raises, with the fix, unless units will outlast this login and start at boot."""
        if not Path("/run/systemd/system").is_dir():
            raise HostError("systemd does not run on this machine.")
        if not self.lingers:
            try:
                programs.run("turn linger on", ["loginctl", "--no-ask-password", "enable-linger"], 60)
            except HostError as error:
                raise HostError(
                    f"{self.user} has no linger, so its units would end with each login, and may not turn it on. "
                    f"Run there: sudo loginctl enable-linger {self.user}"
                ) from error
            report_progress(f"turned linger on for {self.user}")
            deadline = time.monotonic() + _MANAGER_TIMEOUT
            while not (self._runtime / "systemd/private").exists() and time.monotonic() < deadline:
                time.sleep(0.1)
        self.control("show", "--property=Version")

    def control(self, *arguments: str, timeout: float = _TIMEOUT) -> str:
        # After `su`, the variables that lead to the manager are missing, or are another user's.
        environment = {"PATH": os.environ.get("PATH", os.defpath), "XDG_RUNTIME_DIR": str(self._runtime)}
        if not self.is_system and not (self._runtime / "systemd/private").exists():
            raise HostError(
                f"the user bus in {self._runtime} is not there, so systemd cannot be asked. "
                f"Run there: sudo loginctl enable-linger {self.user} (it needs libpam-systemd)"
            )
        command = ["systemctl", *self._scope, "--no-ask-password", *arguments]
        return programs.run(self.spelled("run systemctl", *arguments), command, timeout, "", environment)

    def show(self, units: list[str], properties: str) -> list[dict[str, str]]:
        shown = self.control("show", f"--property={properties}", *units, timeout=10)
        return [dict(re.findall(r"(?m)^(\w+)=(.*)", block)) for block in shown.split("\n\n")]

    def text_of(self, unit: str) -> str | None:
        try:
            return (self.folder / unit).read_text(encoding="utf-8", errors="replace")
        except FileNotFoundError:
            return None

    def write(self, unit: str, text: str) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        durable.write_file(self.folder / unit, text)
        (self.folder / unit).chmod(0o644)  # systemd warns of any less

    def remove(self, *units: str) -> None:
        """Stops them, in such a way that they stay stopped after a reboot."""
        states = self.show(list(units), "LoadState,ActiveState")
        if known := [u for u, state in zip(units, states, strict=True) if state["LoadState"] != "not-found"]:
            self.control("stop", *known)
        for unit in units:
            for file in (*self.folder.glob(f"*.wants/{unit}"), self.folder / unit):
                file.unlink(missing_ok=True)
        self.control("daemon-reload")
