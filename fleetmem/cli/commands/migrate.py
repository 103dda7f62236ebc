"""Bring memories from another store, or from an export, into an agent's namespace."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from zoneinfo import ZoneInfo

import click

from fleetmem.cli.completion import complete_agents
from fleetmem.cli.fleet import finish, load_fleet
from fleetmem.cli.long_work import under_way
from fleetmem.cli.migration_report import Report
from fleetmem.cli.options import dry_run_option, json_option, moment
from fleetmem.cli.output import progress
from fleetmem.controller.transport.link import NoNodeError
from fleetmem.errors import BadInputError, FleetmemError
from fleetmem.host import durable
from fleetmem.migrate.agent_bank import AgentBank
from fleetmem.migrate.migration import Migration, follow
from fleetmem.migrate.selection import Filter
from fleetmem.migrate.sources.rows import Reading, Row, SourceKind
from fleetmem.migrate.sources.source import read_source
from fleetmem.migrate.tags import UNTAGGED, TagCounts
from fleetmem.protocol.imports import FACT, Form
from fleetmem.protocol.spec import Mode
from fleetmem.secrets.reference import parse_reference


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, OSError):
        raise ValueError(f"{name} is not a time zone such as Europe/Berlin") from None


@click.command("migrate")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True, type=click.Path(readable=False))
@click.option(
    "--from", "kind", type=click.Choice([k.value for k in SourceKind]), required=True, help="What SOURCE is."
)
@click.option(
    "--agent",
    "agents",
    multiple=True,
    required=True,
    shell_complete=complete_agents,
    help="Whose memories: one, or one for each SOURCE.",
)
@click.option("--scope", "scopes", multiple=True, help="Keep rows of this scope, whatever their importance.")
@click.option(
    "--min-importance", type=click.FloatRange(0, 1), help="Keep rows this important, whatever their scope."
)
@click.option("--project", "projects", multiple=True, help="Leave out Runtime Memory's other projects.")
@click.option("--tag", "tags", multiple=True, help="Keep only rows with this tag. '' is for those with none.")
@click.option(
    "--timezone", type=_zone, metavar="ZONE", help="Of times that name none. Default: this machine's."
)
@click.option("--date", type=moment, metavar="TIME", help="For rows with no date. Default: their file's.")
@click.option(
    "--api-key", metavar="REFERENCE", help="Hindsight's key, as env:NAME, file:PATH or vault:PATH#KEY."
)
@click.option(
    "--reconcile", is_flag=True, help="Have the model weigh an export's facts against the stored ones."
)
@click.option("--again", is_flag=True, help="Also send what was imported before, and is not in the bank.")
@click.option(
    "--draft-probes",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write a suite for `probe`, from the facts that were imported.",
)
@dry_run_option
@json_option
def command(
    sources: tuple[str, ...],
    kind: str,
    agents: tuple[str, ...],
    scopes: tuple[str, ...],
    min_importance: float | None,
    projects: tuple[str, ...],
    tags: tuple[str, ...],
    timezone: ZoneInfo | None,
    date: float | None,
    api_key: str | None,
    reconcile: bool,
    again: bool,
    draft_probes: Path | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Import SOURCE, oldest first and behind the agent's own writes. It may be interrupted, and run again."""
    _require_usable(sources, agents, tags, draft_probes, api_key, dry_run)
    fleet, warnings = load_fleet(), list[str]()

    def warn(sentence: str) -> None:
        warnings.append(sentence)
        progress(sentence)

    migrations = {agent: Migration(AgentBank(fleet, agent)) for agent in agents}
    key = fleet.secrets.resolve([api_key])[api_key] if api_key else None
    reading = Reading(time.time(), timezone, key, warn)
    wanted = Filter(tuple(map(str.casefold, scopes)), min_importance, projects, tags).or_default_of(
        SourceKind(kind)
    )
    tag_counts = TagCounts(tags)
    with under_way("Nothing was imported."):
        for source, agent in zip(sources, agents * len(sources), strict=False):
            rows = _adjusted(read_source(source, SourceKind(kind), reading), date, reconcile)
            migrations[agent].spool.add(tag_counts.counting(rows), wanted, reading.now)
        tag_counts.require_chosen()
        if about_tags := tag_counts.warning(SourceKind(kind)):
            warn(about_tags)
        for agent, migration in migrations.items():
            migration.spool.sift()
            try:
                migration.compare(again=again)
            except NoNodeError:
                if not dry_run:
                    raise
                warn(f"{agent}: no node runs on its host, so nothing was compared with its bank.")
            if date is None and migration.spool.undated:
                warn(
                    f"{agent}: {migration.spool.undated} memories have no date and take their file's. --date sets one."
                )
            if migration.held_before and Form.VERBATIM in migration.spool.kept_by_form():
                warn(
                    f"{agent} has memories already, and only --reconcile weighs an export's facts against them."
                )
            if migration.bank.sidecar.mode is Mode.LITE and Form.VERBATIM in migration.spool.kept_by_form():
                warn(
                    f"{agent}: in lite mode 2.x finds only raw text. --reconcile stores an export's facts as that."
                )
        estimates = {agent: migration.estimate() for agent, migration in migrations.items() if dry_run}
    if not dry_run:
        _carry_out(list(migrations.values()))
    report = Report(list(migrations.values()), estimates, warnings)
    if draft_probes:
        _draft(migrations[agents[0]], draft_probes)
    report.print_json() if as_json else report.print_text()
    finish({}, failed=not report.ok)


def _require_usable(
    sources: Sequence[str],
    agents: Sequence[str],
    tags: Sequence[str],
    draft: Path | None,
    api_key: str | None,
    dry_run: bool,
) -> None:
    if len(agents) not in (1, len(sources)):
        raise BadInputError(
            f"Give one --agent, or one for each of the {len(sources)} sources, in their order."
        )
    if len(set(agents)) > 1 and len(set(tags) - {UNTAGGED}) > 1:
        raise BadInputError("Every --tag would go to every --agent. Run this once for each agent.")
    if draft and (dry_run or len(set(agents)) > 1):
        raise BadInputError(
            "--draft-probes needs one agent, and no --dry-run: it drafts from what was stored."
        )
    if draft and (draft.exists() or not draft.parent.is_dir()):
        raise BadInputError(
            f"--draft-probes needs a new file in a folder that exists, and {draft} is not one."
        )
    if api_key is not None and not _is_reference(api_key):
        raise BadInputError(
            "--api-key takes a reference, never the key: env:NAME, file:PATH or vault:PATH#KEY."
        )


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


def _carry_out(migrations: Sequence[Migration]) -> None:
    with under_way(
        "The node stores what is in the journal. The same command sends any rest, and nothing twice."
    ):
        for migration in migrations:
            migration.send()
            progress(f"{migration.bank.name}: {migration.spool.kept} memories are in the journal")
        follow(migrations, progress)
        for migration in migrations:
            migration.settle()


def _draft(migration: Migration, path: Path) -> None:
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
