"""Asks every node one question, for a report that names the hosts which it lacks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic

import click

from fleetmem.cli.output import progress
from fleetmem.controller.fleet import Fleet, has_node
from fleetmem.daemon.observe.host_state import HostState, standing_of
from fleetmem.errors import ExitCode
from fleetmem.inventory.model import Host, Inventory
from fleetmem.protocol.requests import ReplyT, Request


@dataclass(frozen=True)
class Answers(Generic[ReplyT]):
    replies: dict[str, ReplyT]
    unanswered: dict[str, str]  # why, by host

    def exit(self) -> None:
        for host, why in self.unanswered.items():
            progress(f"{host} is left out: {why}")
        if self.unanswered:
            raise click.exceptions.Exit(ExitCode.UNKNOWN)


def ask_nodes(inventory: Inventory, hosts: Sequence[Host], request: Request[ReplyT]) -> Answers[ReplyT]:
    fleet = Fleet(inventory)
    answers: Answers[ReplyT] = Answers({}, {})
    asked = [host for host in hosts if has_node(host)]
    for name, (seen, replies) in fleet.each(
        asked, lambda host: fleet.link(host).observe_with(request)
    ).items():
        standing = standing_of(inventory.hosts[name], seen)
        if replies is not None:
            answers.replies[name] = replies[0]
        elif standing is not HostState.NOT_APPLIED:
            answers.unanswered[name] = (
                seen.unreachable or f"its node, which keeps the records, is {standing}."
            )
    return answers
