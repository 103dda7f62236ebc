"""A node's service and socket: written, compared with what was written, and removed."""

import hashlib
import os
import time
from collections.abc import Mapping
from pathlib import Path

from fleetmem.host.call import HostError, report_progress
from fleetmem.host.layout import Layout, expand
from fleetmem.host.system import programs, systemd

_DEFAULT_ROOT = "~/.local/share/fleetmem"
_CRASHES_COUNT_FOR = 600.0
_PROPERTIES = "ActiveState,UnitFileState,DropInPaths"


def fingerprint(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def rendered(
    templates: Mapping[str, str], layout: Layout, python: str, port: int, *, system: bool
) -> dict[str, str]:
    """Each unit's text, by its name. The socket comes first."""
    name = unit_name(layout)
    kept = {"HOME": str(expand("~"))} | {n: os.environ[n] for n in programs.SETTINGS if n in os.environ}
    values = {
        "NAME": name,
        "PORT": port,
        "PYTHON": systemd.word(python),
        "ROOT": systemd.word(layout.root),
        "LOG": systemd.word(layout.log),
        "CRASHES": systemd.word(layout.crashes),
        "ENVIRONMENT": " ".join(systemd.quoted(f"{name}={value}") for name, value in kept.items()),
    }
    return {
        f"{name}.{kind}": systemd.render(templates[kind], values, system=system)
        for kind in ("socket", "service")
    }


def unit_name(layout: Layout) -> str:
    """After the root, which is what tells two nodes on a machine apart, and outlasts a host's renaming."""
    is_default = layout.root == expand(_DEFAULT_ROOT)
    return "fleetmem-node" if is_default else f"fleetmem-node-{fingerprint(str(layout.root))[:8]}"


class NodeUnits:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.systemd = systemd.Systemd()
        self.socket, self.service = f"{unit_name(layout)}.socket", f"{unit_name(layout)}.service"

    def restart_with(self, texts: Mapping[str, str], written: Mapping[str, str]) -> None:
        """The socket stays open unless it changes. `written` has the fingerprints of the last time."""
        manager = self.systemd
        socket_changes = manager.text_of(self.socket) != texts[self.socket]
        for (unit, text), shown in zip(texts.items(), manager.show(list(texts), _PROPERTIES), strict=True):
            drop_ins, found = self._drop_ins(unit, shown), manager.text_of(unit)
            edited = found not in (None, "", text) and fingerprint(found or "") != written.get(unit)
            for file in [*drop_ins, *([manager.folder / unit] if edited else [])]:
                if file.exists():
                    report_progress(f"moving {file} aside, as {file.name}.disabled")
                    file.replace(f"{file}.disabled")
            socket_changes |= unit == self.socket and bool(drop_ins)
            if found != text:
                manager.write(unit, text)
        manager.control("enable", self.socket, self.service)  # which also reloads them
        if socket_changes:
            manager.control("stop", self.socket, self.service)
        manager.control("start", self.socket)
        self._layout.crashes.unlink(missing_ok=True)
        manager.control("restart", self.service)

    def remove(self) -> None:
        # The socket goes too, or the next health probe would start the node again.
        self.systemd.remove(self.socket, self.service)

    def facts(self, written: Mapping[str, str]) -> dict[str, object]:
        manager, units = self.systemd, [self.socket, self.service]
        facts: dict[str, object] = {
            "unit": self.service,
            "user": None if manager.is_system else manager.user,
            "lingers": manager.lingers,
            "crashes": self._recent_crashes(),
        }
        try:
            states = manager.show(units, _PROPERTIES)
        except HostError as error:
            states, facts["error"] = [{}, {}], str(error)
        drift = []
        for unit, shown in zip(units, states, strict=True):
            file, text = manager.folder / unit, manager.text_of(unit)
            if text is None or fingerprint(text) != written.get(unit):
                drift.append(f"{file} {'is gone' if text is None else 'was edited'}")
            elif shown and shown["UnitFileState"] != "enabled":
                drift.append(f"{unit} is {shown['UnitFileState']}, so it will not start at boot")
            drift += [f"{file} is a drop-in" for file in self._drop_ins(unit, shown)]
        socket_state, state = (shown.get("ActiveState") for shown in states)
        return facts | {"drift": drift, "state": state, "socket_state": socket_state}

    def _drop_ins(self, unit: str, shown: Mapping[str, str]) -> list[Path]:
        """Those loaded and those that the next reload would load, but not a distribution's for all units."""
        loaded = [Path(path) for path in shown.get("DropInPaths", "").split() if "/fleetmem-" in path]
        own = (self.systemd.folder / f"{unit}.d").glob("*.conf")
        return sorted({*(path for path in loaded if path.parent.name.startswith("fleetmem-")), *own})

    def _recent_crashes(self) -> list[str]:
        try:
            with self._layout.crashes.open("rb") as file:
                file.seek(max(file.seek(0, os.SEEK_END) - 2048, 0))
                lines = [line.partition(" ") for line in file.read().decode(errors="replace").splitlines()]
        except FileNotFoundError:
            return []
        since = time.time() - _CRASHES_COUNT_FOR
        return [result for at, _, result in lines if at.isdecimal() and int(at) > since]
