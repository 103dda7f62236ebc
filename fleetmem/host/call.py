"""Runs one function of this package for the controller."""

import importlib
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any

_listener: ContextVar[Callable[[str], None]] = ContextVar("listener")


class HostError(Exception):
    """The call could not be done. The message is for the operator."""


def report_progress(line: str) -> None:
    """Show the operator what a long call is doing."""
    _listener.get()(line)


def run_call(name: str, arguments: Mapping[str, Any], listener: Callable[[str], None]) -> Any:
    module, function = name.rsplit(".", 1)
    _listener.set(listener)
    try:
        return getattr(importlib.import_module(f"fleetmem.host.{module}"), function)(**arguments)
    except OSError as error:
        raise HostError(str(error)) from error
