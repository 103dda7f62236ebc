"""Bring memories from another store, or from an export, into an agent's namespace."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import tzinfo
from pathlib import Path

from fleetmem.controller.transport.link import NoNodeError
from fleetmem.errors import BadInputError, FleetmemError
from fleetmem.host import durable
from fleetmem.migrate.agent_bank import AgentBank
from fleetmem.migrate.migration import Migration, follow
from fleetmem.migrate.report import Estimate as Estimate
from fleetmem.migrate.report import MigrationReport as MigrationReport
from fleetmem.migrate.report import RowCounts as RowCounts
from fleetmem.migrate.selection import UNTAGGED, Filter, TagCounts
from fleetmem.migrate.sources.rows import Reading, Row
from fleetmem.migrate.sources.rows import SourceKind as SourceKind
from fleetmem.migrate.sources.source import read_source
from fleetmem.migrate.spool import Result as Result
from fleetmem.operations.events import Listener, ProgressLine, progress_to, stage
from fleetmem.operations.fleet import OpenFleet
from fleetmem.protocol.imports import FACT, Form
from fleetmem.protocol.spec import Mode
from fleetmem.secrets.reference import parse_reference


@dataclass(frozen=True, kw_only=True)
class MigrateOptions:
    """Those of `fleetmem migrate`, whose help explains each. Options that do not go together are refused."""

    sources: tuple[str, ...]
    kind: SourceKind
    agents: tuple[str, ...]
    scopes: tuple[str, ...] = ()
    min_importance: float | None = None
    projects: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    timezone: tzinfo | None = None
    date: float | None = None
    api_key: str | None = None  # a reference
    reconcile: bool = False
    again: bool = False
    draft_probes: Path | None = None
    dry_run: bool = False

    def __post_init__(self) -> None:
        if len(self.agents) not in (1, len(self.sources)):
            raise BadInputError(
                f"Give one --agent, or one for each of the {len(self.sources)} sources, in their order."
            )
        if len(set(self.agents)) > 1 and len(set(self.tags) - {UNTAGGED}) > 1:
            raise BadInputError("Every --tag would go to every --agent. Run this once for each agent.")
        draft = self.draft_probes
        if draft and (self.dry_run or len(set(self.agents)) > 1):
            raise BadInputError(
                "--draft-probes needs one agent, and no --dry-run: it drafts from what was stored."
            )
        if draft and (draft.exists() or not draft.parent.is_dir()):
            raise BadInputError(
                f"--draft-probes needs a new file in a folder that exists, and {draft} is not one."
            )
        if self.api_key is not None and not _is_reference(self.api_key):
            raise BadInputError(
                "--api-key takes a reference, never the key: env:NAME, file:PATH or vault:PATH#KEY."
            )


@dataclass(frozen=True)
class PlannedMigration:
    migrations: list[Migration]  # one for each agent
    report: MigrationReport  # of what would be sent; it has estimates if this is a dry run
    draft_probes: Path | None


def plan(fleet: OpenFleet, options: MigrateOptions, listener: Listener) -> PlannedMigration:
    """Reads the sources, and compares them with the banks. Only a dry run can do without a node."""
    warnings = list[str]()

    def warn(sentence: str) -> None:
        warnings.append(sentence)
        listener(ProgressLine(sentence))

    migrations = {agent: Migration(AgentBank(fleet, agent)) for agent in options.agents}
    key = fleet.secrets.resolve([options.api_key])[options.api_key] if options.api_key else None
    reading = Reading(time.time(), options.timezone, key, warn)
    scopes = tuple(map(str.casefold, options.scopes))
    wanted = Filter(scopes, options.min_importance, options.projects, options.tags).or_default_of(
        options.kind
    )
    tag_counts = TagCounts(options.tags)
    with stage(listener, "the source to be read", "Nothing was imported."):
        for source, agent in zip(options.sources, options.agents * len(options.sources), strict=False):
            rows = _adjusted(read_source(source, options.kind, reading), options.date, options.reconcile)
            migrations[agent].spool.add(tag_counts.counting(rows), wanted, reading.now)
        tag_counts.require_chosen()
        if about_tags := tag_counts.warning(options.kind):
            warn(about_tags)
        for migration in migrations.values():
            _compare(migration, options, warn)
        estimates = {agent: one.estimate() for agent, one in migrations.items() if options.dry_run}
    report = MigrationReport({agent: one.spool for agent, one in migrations.items()}, estimates, warnings)
    return PlannedMigration(list(migrations.values()), report, options.draft_probes)


def run(planned: PlannedMigration, listener: Listener) -> MigrationReport:
    """Returns when every memory is stored, or nothing more can be delivered."""
    migrations, progress = planned.migrations, progress_to(listener)
    left = "The node stores what is in the journal. The same command sends any rest, and nothing twice."
    with stage(listener, "the memories to be stored", left):
        for migration in migrations:
            migration.send()
            progress(f"{migration.bank.name}: {migration.spool.kept} memories are in the journal")
        follow(migrations, progress)
        for migration in migrations:
            migration.settle()
    if planned.draft_probes:
        _draft(migrations[0], planned.draft_probes, progress)
    return replace(planned.report, estimates={})


def _compare(migration: Migration, options: MigrateOptions, warn: Callable[[str], None]) -> None:
    agent, spool = migration.bank.name, migration.spool
    spool.sift()
    try:
        migration.compare(again=options.again)
    except NoNodeError:
        if not options.dry_run:
            raise
        warn(f"{agent}: no node runs on its host, so nothing was compared with its bank.")
    if options.date is None and spool.undated:
        warn(f"{agent}: {spool.undated} memories have no date and take their file's. --date sets one.")
    if migration.held_before and Form.VERBATIM in spool.kept_by_form():
        warn(f"{agent} has memories already, and only --reconcile weighs an export's facts against them.")
    if migration.bank.sidecar.mode is Mode.LITE and Form.VERBATIM in spool.kept_by_form():
        warn(f"{agent}: in lite mode 2.x finds only raw text. --reconcile stores an export's facts as that.")


def _is_reference(text: str) -> bool:
    try:
        return bool(parse_reference(text)) and text.startswith(("env:", "file:", "vault:"))
    except ValueError:
        return False


def _adjusted(
    rows: Iterator[tuple[Row, float]], date: float | None, reconcile: bool
) -> Iterator[tuple[Row, float]]:
    for row, fallback in rows:
        weighed = reconcile and row.form is Form.VERBATIM and row.layer == FACT
        yield replace(row, form=Form.FACT, history=()) if weighed else row, fallback if date is None else date


def _draft(migration: Migration, path: Path, progress: Callable[[str], None]) -> None:
    from fleetmem.probe.suite import draft_suite

    if not (facts := migration.current_facts()):
        progress(f"{path} was not written: the bank has no current fact from this source.")
        return
    try:
        durable.write_file(path, draft_suite(migration.bank.name, facts))
    except OSError as error:
        raise FleetmemError(
            f"the migration has ended, but {path} cannot be written: {error.strerror}."
        ) from error
    progress(f"Wrote {path}. Put its questions in your own words, then: fleetmem probe {path}")
