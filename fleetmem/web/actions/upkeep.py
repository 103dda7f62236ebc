"""Digest and back up; silence alerts; pause and resume hosts."""

from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta

from fleetmem.checks.alert_names import AlertName
from fleetmem.errors import BadInputError, FleetmemError
from fleetmem.inventory.model import Host
from fleetmem.operations import backup, digest, pause, silence
from fleetmem.operations.events import Listener
from fleetmem.operations.fleet import OpenFleet
from fleetmem.protocol.windows import WindowRecord
from fleetmem.web.actions.jobs import Proposal, Result, Statement
from fleetmem.web.health import dated, in_words
from fleetmem.web.visit import Visit, url
from fleetmem.wording import counted

_Windows = Mapping[str, WindowRecord | FleetmemError]

LENGTHS = {
    "30 minutes": timedelta(minutes=30),
    "2 hours": timedelta(hours=2),
    "12 hours": timedelta(hours=12),
    "2 days": timedelta(days=2),
    "7 days": timedelta(days=7),
}
_ALERTS: dict[str, AlertName | None] = {"all": None, **{name.value: name for name in silence.MUTABLE_ALERTS}}
_LONGEST_REASON = 200
_WINDOW = "The hosts take turns. During a host's window its writes wait in the journal, and recall goes on."


def digest_now(visit: Visit, _: Listener) -> Proposal:
    return _in_windows(
        visit, "Digest now", "The model then digests new facts, which costs tokens.", digest.run
    )


def back_up(visit: Visit, _: Listener) -> Proposal:
    return _in_windows(visit, "Back up now", "Older ones are then pruned by the backup policy.", backup.run)


def add_silence(visit: Visit, _: Listener) -> Proposal:
    alert = visit.choice("alert", _ALERTS, "")
    lasting, reason = visit.choice("for", LENGTHS, ""), _reason(visit)
    hosts = visit.inventory.select(visit.limit) if visit.limit else []
    which = f"the alert {alert}" if alert else "any alert"

    def run(_: Listener) -> Result:
        added = silence.add(visit.state_folder, alert, hosts, lasting, reason)
        return Result(
            True, [Statement(f"The silence lasts until {dated(added.until, visit.fleet_view.zone)}.")]
        )

    what = f"For {visit['for']}, no message is sent about {which} on {_listed(hosts) or 'any host'}."
    return Proposal(
        title="Silence",
        effects=[Statement(what), Statement("Its cause is not mended, and it is still shown here.")],
        run=run,
        subject=f"{alert or 'all'} for {visit['for']}",
        hosts=[host.name for host in hosts],
    )


def end_silence(visit: Visit, _: Listener) -> Proposal:
    found = next((each for each in silence.in_force(visit.state_folder) if each.id == visit["id"]), None)
    if found is None:
        raise BadInputError("That silence has ended already.")

    def run(_: Listener) -> Result:
        silence.end(visit.state_folder, found.id)
        return Result(True, [Statement("The silence has ended.")])

    effects = [Statement("What the silence has kept back is sent with the next pass.")]
    return Proposal(
        title="End the silence", effects=effects, run=run, subject=found.name or "all", hosts=found.hosts
    )


def pause_hosts(visit: Visit, _: Listener) -> Proposal:
    hosts = visit.inventory.select([visit["host"]])
    lasting, reason = visit.choice("for", LENGTHS, ""), _reason(visit)

    def run(_: Listener) -> Result:
        until = pause.run(visit.state_folder, hosts, lasting, reason).until
        return Result(
            True, [Statement(f"{_listed(hosts)} is paused until {dated(until, visit.fleet_view.zone)}.")]
        )

    return Proposal(
        title="Pause",
        effects=[
            Statement(
                f"For {visit['for']}, {_listed(hosts)} gets no scheduled digest or snapshot, and no secret."
            ),
            Statement("Its node goes on working, and it is still watched and alerted on."),
        ],
        run=run,
        subject=f"for {visit['for']}",
        hosts=[host.name for host in hosts],
        back=_back(visit),
    )


def resume_hosts(visit: Visit, _: Listener) -> Proposal:
    hosts = visit.inventory.select([visit["host"]])

    def run(_: Listener) -> Result:
        was_paused = pause.resume(visit.state_folder, hosts)
        return Result(
            True, [Statement(f"{_listed(hosts)} {'is resumed' if was_paused else 'was not paused'}.")]
        )

    effects = [Statement(f"{_listed(hosts)} gets its secrets again, and a digest if one is owed.")]
    return Proposal(
        title="Resume", effects=effects, run=run, hosts=[h.name for h in hosts], back=_back(visit)
    )


def _in_windows(
    visit: Visit, title: str, then: str, run: Callable[[OpenFleet, list[str], Listener], _Windows]
) -> Proposal:
    if not (names := [host.name for host in visit.fleet.nodes(visit.limit)]):
        raise BadInputError("fleetmem runs no sidecar there.")
    return Proposal(
        title=title,
        effects=[Statement(f"A snapshot is taken of {', '.join(names)}. {then}"), Statement(_WINDOW)],
        run=lambda listener: _of_windows(run(visit.fleet, names, listener)),
        hosts=names,
        back=_back(visit),
    )


def _of_windows(results: _Windows) -> Result:
    statements = []
    for host, result in results.items():
        if isinstance(result, FleetmemError):
            statements.append(Statement(f"{host}: {result}"))
            continue
        parts = [in_words(result.outcome), result.snapshot and f"snapshot {result.snapshot}", result.reason]
        if schemas := sum(agent.schemas for agent in result.agents):
            parts.append(counted(schemas, "new schema"))
        statements.append(
            Statement(f"{host}: {'; '.join(filter(None, parts))}.", link=url("history", host=host))
        )
    return Result(
        all(isinstance(result, WindowRecord) and result.ok for result in results.values()), statements
    )


def _reason(visit: Visit) -> str:
    if len(visit["reason"]) > _LONGEST_REASON:
        raise BadInputError(f"The reason has more than {_LONGEST_REASON} characters.")
    return visit["reason"]


def _listed(hosts: Sequence[Host]) -> str:
    return ", ".join(host.name for host in hosts)


def _back(visit: Visit) -> str:
    return url("hosts", visit["host"]) if visit["host"] in visit.inventory.hosts else "/"
