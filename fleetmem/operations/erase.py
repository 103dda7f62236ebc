"""Erase a text from every file that holds it. Each step may be repeated, so a second run finishes a first."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fleetmem.controller.state.placements import Placements
from fleetmem.controller.transport.link import NodeLink
from fleetmem.controller.windows import copies
from fleetmem.controller.windows.run import run_window
from fleetmem.errors import BadInputError, CouldNotTellError, FleetmemError
from fleetmem.host.erase import places
from fleetmem.host.erase.needle import ERASED, Needle, is_distinctive
from fleetmem.inventory.model import Host, has_node
from fleetmem.inventory.profile import Provider
from fleetmem.operations.events import Listener, progress_to, stage
from fleetmem.operations.fleet import FleetResult, OpenFleet
from fleetmem.protocol.erasure import FindText, FinishErasure, TextMatches
from fleetmem.protocol.moves import GetDepartures
from fleetmem.protocol.requests import OpenWindow
from fleetmem.protocol.windows import Repair, RepairKind, WindowKind, new_window_id

LONGEST_TEXT = 16_000  # a private key fits
_SHORTEST_PLAIN = 8
_MOST_MEMORIES, _MOST_IN_A_FILE = 10, 200  # for a text of plain words
# The files' own formats are made of these.
_FORMAT_WORDS = (
    f"assistant default_session superseded tool_calls function arguments messages memory_at {ERASED}"
)
_SEARCH_TIMEOUT = 3600.0
# No clean snapshot can be taken in their place, so they are not dropped.
_RETIRED = "copies of a retired host"
_LEFT_TO_THE_OWNER = {"other files": "edit", _RETIRED: "delete"}
_NOT_BY_THE_NODE = {"spool", "sessions", "memory files", "logs", "archive", "other files"}


@dataclass(frozen=True)
class Place:
    host: str
    place: str
    found: int
    left: int
    files: tuple[str, ...]  # that hold it now
    dropped: tuple[str, ...]  # the snapshots and other copies that go whole

    @property
    def fate(self) -> str:
        if task := _LEFT_TO_THE_OWNER.get(self.place):
            return f"yours to {task}: {', '.join(self.files)}"
        names = ", ".join(Path(unit).name for unit in self.dropped)
        return f"to be dropped: {names}" if names else "to be rewritten"


@dataclass
class Survey:
    """One host, and the controller's copies of it."""

    findings: list[places.Finding] = field(default_factory=list)
    by_node: TextMatches | None = None  # None without a node
    unreached: list[str] = field(default_factory=list)

    def counts(self) -> Counter[str]:
        counted = Counter[str]()
        for finding in self.findings:
            counted[finding["place"]] += finding["count"]
        return counted


@dataclass(frozen=True)
class Erasure:
    text: str = field(repr=False)
    surveys: dict[str, Survey]
    errors: dict[str, FleetmemError]
    beyond_reach: list[str]
    after: dict[str, Survey] | None = None  # once it has been carried out

    @property
    def places(self) -> list[Place]:
        return [place for host in self.surveys for place in self._places_of(host)]

    @property
    def has_work(self) -> bool:
        return any(map(_has_work, self.surveys.values()))

    def _places_of(self, host: str) -> Iterator[Place]:
        before = self.surveys[host]
        now = (self.after or {}).get(host, before)
        found, left = before.counts(), now.counts()
        for name in found | left:
            files = tuple(f["file"] for f in now.findings if f["place"] == name)
            units = dict.fromkeys(f["unit"] for f in before.findings if f["place"] == name and f["unit"])
            yield Place(host, name, found[name], left[name], files, tuple(units))


def plan(fleet: OpenFleet, limit: Sequence[str], text: str, listener: Listener) -> Erasure:
    _require_usable(text)
    with stage(listener, "the search of every file", "Nothing was changed."):
        surveys, errors = _survey_all(fleet, [h for h in fleet.inventory.select(limit) if h.managed], text)
        for name in () if limit else copies.retired_hosts(fleet.inventory):
            surveys[name] = Survey(list(_in_copies(fleet, name, text, _RETIRED)))
    memories = sum(survey.by_node.memories for survey in surveys.values() if survey.by_node)
    most = max((finding["count"] for survey in surveys.values() for finding in survey.findings), default=0)
    if not is_distinctive(text) and (memories > _MOST_MEMORIES or most > _MOST_IN_A_FILE):
        raise BadInputError(
            f"that text is too common to erase: {memories} memories hold it, and one file does {most} times. "
            "Give more of the words around it. Nothing was changed."
        )
    return Erasure(text, surveys, errors, list(_beyond_reach(fleet, limit)))


def run(fleet: OpenFleet, planned: Erasure, listener: Listener) -> Erasure:
    """It ends by searching again."""
    due = [fleet.inventory.hosts[name] for name, survey in planned.surveys.items() if _has_work(survey)]
    failures = {}
    with stage(
        listener,
        "the files to be rewritten, one host at a time",
        "Some of it may be erased. Run the same command again to finish.",
    ):
        for host in due:  # in turn, as windows go
            try:
                _erase_on(fleet, host, planned.surveys[host.name], planned.text, listener)
            except FleetmemError as error:
                failures[host.name] = error.reworded(
                    f"{str(error).rstrip('.')}. Run the same command again to finish."
                )
        after, unseen = _survey_all(fleet, due, planned.text)
    errors = {name: error for name, error in planned.errors.items() if name not in after} | failures | unseen
    return Erasure(planned.text, planned.surveys, errors, planned.beyond_reach, after)


def _require_usable(text: str) -> None:
    if len(text) > LONGEST_TEXT:
        raise BadInputError(f"the text has more than {LONGEST_TEXT} characters. Erase it in parts.")
    if not is_distinctive(text) and (len(text) < _SHORTEST_PLAIN or text.casefold() in _FORMAT_WORDS):
        raise BadInputError(
            "that text is so short or common that it would match widely. Give more of the words around it: "
            f"{_SHORTEST_PLAIN} characters at least, or 6 of letters and digits mixed. Nothing was changed."
        )


def _has_work(survey: Survey) -> bool:
    return bool(survey.counts().keys() - {_RETIRED} or (survey.by_node and survey.by_node.unfinished))


def _survey_all(fleet: OpenFleet, hosts: Sequence[Host], text: str) -> FleetResult[dict[str, Survey]]:
    surveys = fleet.each(hosts, lambda host: _survey(fleet, host, text))
    errors: dict[str, FleetmemError] = {
        name: CouldNotTellError(f"not all of it could be searched: {'; '.join(survey.unreached)}")
        for name, survey in surveys.items()
        if survey.unreached
    }
    return FleetResult(surveys, errors)


def _survey(fleet: OpenFleet, host: Host, text: str) -> Survey:
    link, survey = fleet.link(host), Survey()
    try:
        survey.findings += _in_copies(fleet, host.name, text, "copies")
        data_dir, homes = _folders(fleet, link)
        for finding in link.remote(places.find, _SEARCH_TIMEOUT)(host.root, data_dir, homes, text):
            if finding["count"]:
                survey.findings.append(finding)
            else:
                survey.unreached.append(f"{finding['file']} is damaged, and may hold the text in two pieces")
        if data_dir:
            survey.by_node = link.call(FindText(text=text))
    except FleetmemError as error:
        survey.unreached.append(str(error))
    if survey.by_node and survey.by_node.replica_error:
        survey.unreached.append(survey.by_node.replica_error)
    for folder, count in survey.by_node.in_replica.items() if survey.by_node else ():
        survey.findings.append({"place": "replica", "file": folder, "unit": folder, "count": count})
    return survey


def _in_copies(fleet: OpenFleet, host: str, text: str, place: str) -> Iterator[places.Finding]:
    for top, count in copies.count_text(fleet.inventory, host, Needle(text)).items():
        yield {"place": place, "file": str(top), "unit": str(top), "count": count}


def _folders(fleet: OpenFleet, link: NodeLink) -> tuple[str | None, list[str]]:
    """The bank's, if a node was ever applied, and the Hermes homes."""
    from fleetmem.controller.profiles.survey import applied_profiles

    seen = link.observe()
    if seen.unreachable:
        raise CouldNotTellError(seen.unreachable)
    homes = [
        agent.home for agent in fleet.inventory.agents.values() if agent.home and agent.host == link.host.name
    ]
    homes += [profile.spec.home for profile in applied_profiles(link).values()]
    if seen.report:  # an agent that has moved has left its home behind
        homes += filter(None, (departure.home for departure in link.call(GetDepartures()).departures))
    return seen.applied.data_dir if seen.applied else None, sorted(set(homes))


def _erase_on(fleet: OpenFleet, host: Host, survey: Survey, text: str, listener: Listener) -> None:
    """Hermes's files and the archive go first: the spool feeds the journal, and the replica takes them all."""
    link, needle, progress = fleet.link(host), Needle(text), progress_to(listener, host.name)
    data_dir, homes = _folders(fleet, link)
    progress("rewriting the logs, the archive and Hermes's files")
    faults = link.remote(places.scrub, _SEARCH_TIMEOUT)(host.root, data_dir, homes, text)
    if data_dir and (
        survey.counts().keys() - _NOT_BY_THE_NODE or not survey.by_node or survey.by_node.unfinished
    ):
        _take_window(fleet, host, text, listener, rewrite_bank=places.BANK in survey.counts())
        progress("dropping the older copies that hold the text")
        found = link.remote(places.find, _SEARCH_TIMEOUT)(host.root, data_dir, [], text)
        holding = tuple(
            {Path(each["unit"]).name for each in found if each["place"] == places.SNAPSHOT and each["count"]}
        )
        try:
            link.call(FinishErasure(text=text, snapshots=holding))
        except FleetmemError as error:  # a replica that is away holds up nothing else
            faults.append(str(error))
        copies.drop_holding(link, fleet.inventory, needle)
        link.remote(places.drop_leftovers, _SEARCH_TIMEOUT)(host.root, data_dir, text)
    if faults:
        raise FleetmemError("; ".join(faults))


def _take_window(fleet: OpenFleet, host: Host, text: str, listener: Listener, *, rewrite_bank: bool) -> None:
    """It cleans the journal, and ends with a new snapshot. Nothing is pruned."""
    job = Repair(kind=RepairKind.ERASURE, pattern=Needle(text).pattern) if rewrite_bank else None
    kind = WindowKind.REPAIR if job else WindowKind.BACKUP
    request = OpenWindow(window_id=new_window_id(), kind=kind, keep=None, repair=job, erase=text)
    record = run_window(fleet, host, request, progress_to(listener))
    if not record.ok:
        raise FleetmemError(f"its window failed{record.bank_afterwards}: {record.reason}")


def _beyond_reach(fleet: OpenFleet, limit: Sequence[str]) -> Iterator[str]:
    inventory, hosts = fleet.inventory, fleet.inventory.select(limit)
    specs = [host.spec for host in hosts if host.spec and has_node(host)]
    for url in sorted(
        {model.base_url for spec in specs for model in (spec.sidecar.llm, spec.sidecar.embedder)}
    ):
        yield f"whatever the model's provider behind {url} has kept"
    for title in sorted({spec.sidecar.vector_store.title for spec in specs if spec.sidecar.vector_store.url}):
        yield f"the files and backups of {title}, whose rows are replaced as soon as it answers"
    for agent in inventory.agents.values():
        profile = inventory.profiles.get(agent.profile or "")
        if profile is None:
            yield f"the sessions of {agent.name}, which has no profile here"
        elif not (profile.provider.uses_gate or profile.provider is Provider.NONE):
            yield f"what {profile.provider} has stored for {agent.name}"
        if profile and profile.wiki:
            yield f"the wiki of {agent.name}"
    if inventory.profiles:
        yield "the Hermes home of any agent that was removed from the inventory"
        yield "the provider of Hermes's own model, and a conversation that Hermes still has open: restart it"
    if any(spec.replica and not spec.replica.is_folder for spec in specs):
        yield "older versions of objects, if the replica's bucket keeps them"
    searched = {host.name for host in hosts if host.managed}
    for name in sorted({*inventory.hosts, *Placements(fleet.state_folder).read()} - searched):
        yield f"the host {name}, which was not searched"
    yield "exports, copies made with `backup --to`, other backups, and a disk's freed blocks"
