"""The controller's line to one host's node."""

from collections.abc import Callable
from typing import Any, cast

from pydantic import ValidationError

from fleetmem.controller.transport.base import HostUnreachableError, P, Progress, R, Transport, remote, silent
from fleetmem.errors import FleetmemError
from fleetmem.host.node import control
from fleetmem.inventory.model import Host
from fleetmem.protocol.observation import LostRoot, Observation
from fleetmem.protocol.report import BankFacts
from fleetmem.protocol.requests import PROTOCOL_VERSION, GetReport, ReplyT, Request

_TRANSPORT_ALLOWANCE = 20.0


class NoNodeError(FleetmemError):
    pass


class OlderNodeError(FleetmemError):
    pass


class NodeLink:
    def __init__(
        self, host: Host, transport: Transport, loss: Callable[["NodeLink"], LostRoot | None] = lambda _: None
    ) -> None:
        """`loss` is asked about a host that shows no trace of a node."""
        self._loss = loss
        self.host = host
        self.transport = transport

    def remote(
        self, function: Callable[P, R], timeout: float = 60.0, progress: Progress = silent
    ) -> Callable[P, R]:
        """A function of `fleetmem.host`, run on this host: `link.remote(read_log)(root, lines=5)`."""
        return remote(self.transport, function, timeout + _TRANSPORT_ALLOWANCE, progress)

    def call(self, request: Request[ReplyT]) -> ReplyT:
        timeout = request.reply_timeout
        found = self.remote(control.exchange, timeout)(self.host.root, [envelope(request)], timeout)
        if "silence" in found:
            raise HostUnreachableError(found["silence"])
        if found["replies"] is None:
            raise NoNodeError(f"no node runs there. Start it: fleetmem apply --limit {self.host.name}")
        return read_reply(request, found["replies"][0])

    def observe(self) -> Observation:
        return self.observe_with()[0]

    def observe_with(self, *requests: Request[Any]) -> tuple[Observation, list[Any] | None]:
        """Send the requests and then observe, in one round trip. The replies are None if no node answered."""
        asked = [*requests, GetReport()]
        timeout = max(request.reply_timeout for request in asked)
        try:
            found = self.remote(control.observe, timeout)(
                self.host.root, self.host.port, list(map(envelope, asked)), timeout
            )
            seen = Observation.model_validate(
                {"host": self.host.name, "unreachable": found.get("silence"), **found["facts"]}
            )
            if seen.installation is None and not seen.unreachable and not found["replies"]:
                seen = seen.model_copy(update={"lost": self._loss(self)})
        except FleetmemError as error:
            return Observation(host=self.host.name, unreachable=str(error)), None
        except ValidationError:
            reason = f"the files in {self.host.root} are damaged, or from a newer fleetmem"
            return Observation(host=self.host.name, unreachable=reason), None
        if not found["replies"]:
            return seen, None
        try:
            replies = [read_reply(*pair) for pair in zip(asked, found["replies"], strict=True)]
        except FleetmemError as error:
            return seen.model_copy(update={"unreachable": str(error)}), None
        return seen.model_copy(update={"report": replies[-1]}), replies[:-1]

    def bank(self, data_dir: str) -> BankFacts:
        from fleetmem.host.bank import census  # late, since it loads SQLite

        return BankFacts.model_validate(self.remote(census.facts)(data_dir))


def envelope(request: Request[Any]) -> control.Envelope:
    return {"protocol": PROTOCOL_VERSION, "op": request.op, "body": request.model_dump(mode="json")}


def read_reply(request: Request[ReplyT], envelope: control.Envelope) -> ReplyT:
    other = f"its node, fleetmem {envelope.get('release')},"
    if envelope.get("protocol") != PROTOCOL_VERSION:
        raise HostUnreachableError(
            f"{other} speaks protocol {envelope.get('protocol')}, not {PROTOCOL_VERSION}."
        )
    if envelope.get("error") == "the node cannot read the request (ValueError)":  # as every release words it
        raise OlderNodeError(f"{other} does not know the request `{request.op}`. Upgrade it: fleetmem apply")
    if "error" in envelope:
        raise FleetmemError(envelope["error"])
    try:
        return cast(ReplyT, request.reply.model_validate(envelope.get("result")))
    except ValidationError as error:
        raise HostUnreachableError(f"{other} gave a reply to `{request.op}` that cannot be read.") from error
