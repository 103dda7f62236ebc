"""Run a command with an agent's Hermes home and keys."""

import os
import signal
from collections.abc import Sequence
from typing import NoReturn

from fleetmem.controller.profiles.agent_command import AgentProcess, launch_for
from fleetmem.controller.state.grants import Grants
from fleetmem.operations.fleet import OpenFleet


def plan(fleet: OpenFleet, agent: str, words: Sequence[str], *, terminal: bool) -> AgentProcess:
    """Puts the agent's keys in its host's runtime folder, and works out the process that will use them."""
    return launch_for(fleet, agent, words, Grants(fleet.inventory, fleet.state_folder), terminal=terminal)


def run(process: AgentProcess) -> NoReturn:
    """The command takes the place of this process."""
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execve(process.command[0], process.command, process.environment)
