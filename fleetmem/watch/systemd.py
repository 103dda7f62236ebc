"""Readiness and the watchdog, when systemd runs the controller."""

import os


def watchdog_period() -> float | None:
    """How often to show a sign of life."""
    microseconds = os.environ.get("WATCHDOG_USEC", "")
    ours = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
    return int(microseconds) / 3e6 if ours and microseconds.isdecimal() and int(microseconds) else None


def notify(state: str) -> None:
    if os.environ.get("NOTIFY_SOCKET"):
        from sdnotify import SystemdNotifier

        # A new one each time, since it connects only once and systemd may rebind. It takes only ASCII.
        notifier = SystemdNotifier()
        if notifier.socket is not None:
            with notifier.socket:
                notifier.socket.settimeout(1)
                notifier.notify(state.encode("ascii", "replace").decode())
