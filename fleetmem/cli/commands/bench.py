"""Compare models on your own conversations."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

import click

from fleetmem.cli.options import complete_hosts, dry_run_option, json_option, load_fleet, yes_option
from fleetmem.cli.output import confirm, finish, print_json, print_table, progress, say, show_event
from fleetmem.errors import FleetmemError
from fleetmem.operations import bench
from fleetmem.operations.bench import MEASURES, PlannedBench, Score

_SWITCHES = {"on": True, "off": False, "unset": None}
_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("bench")
@click.option(
    "--host",
    "host_name",
    shell_complete=complete_hosts,
    help="Whose prompts, conversations and gateway. By default, the first.",
)
@click.option("--model", "models", multiple=True, help="A model at the host's gateway. By default, its own.")
@click.option(
    "--thinking", type=click.Choice(list(_SWITCHES)), multiple=True, help="By default, both on and off."
)
@click.option("--config", type=_FILE, help="A YAML file of configurations, instead of those two flags.")
@click.option("--conversations", type=_FILE, help="JSON or JSON Lines, instead of the journal.")
@click.option("--samples", type=click.IntRange(1, 1000), default=20, show_default=True, help="The latest N.")
@click.option(
    "--per-day", type=click.IntRange(1), help="Conversations a day. By default, the journals' mean."
)
@click.option("--parallel", type=click.IntRange(1, 32), default=4, show_default=True, help="Calls at once.")
@click.option("--chart", type=_FILE, help="Write an SVG chart to this file.")
@dry_run_option
@yes_option
@json_option
def command(
    host_name: str | None,
    models: tuple[str, ...],
    thinking: tuple[str, ...],
    config: Path | None,
    conversations: Path | None,
    samples: int,
    per_day: int | None,
    parallel: int,
    chart: Path | None,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Have each model configuration extract memories with the installed Hy-Memory's prompts.

    It spends tokens, so it asks first. No bank is touched.
    """
    planned = bench.plan(
        load_fleet(),
        host_name,
        samples=samples,
        models=models,
        thinking=[_SWITCHES[word] for word in thinking],
        config=config,
        conversations=conversations,
        per_day=per_day,
        chart=chart,
    )
    _announce(say if dry_run and not as_json else progress, planned)
    if dry_run:
        if as_json:
            _print_json(True, planned, [])
        return
    confirm(f"Make {planned.calls} model calls?", yes)
    scores = bench.run(planned, show_event, parallel=parallel)
    ok = all(one.answered == one.planned for one in scores)
    if as_json:
        _print_json(ok, planned, scores)
    else:
        _print_scores(scores, planned.caption)
    try:
        bench.write_chart(planned, scores)
    except FleetmemError as error:  # not raised, since that would print a second JSON document
        progress(str(error))
        ok = False
    finish(failed=not ok)


def _announce(tell: Callable[[str], None], planned: PlannedBench) -> None:
    tell(f"{len(planned.prompts.requests) * len(planned.configurations)} calls: {planned.caption}.")
    for one in planned.configurations:
        most, cost = planned.most_output_tokens(one), planned.most_cost(one)
        line = f"  {one.name}: about {planned.input_tokens:,} tokens to {one.base_url}, and at most {most:,} back"
        tell(line if cost is None else f"{line}; cost at most about {cost:.2f}")
    for host, reason in planned.volume.left_out.items():
        tell(f"The daily volume leaves out {host}: {reason}")
    if planned.volume.per_day is None:
        tell("No journal shows a conversation in the last week. For a cost a day, give --per-day.")


def _print_json(ok: bool, planned: PlannedBench, scores: Sequence[Score]) -> None:
    print_json(
        {
            "ok": ok,
            "host": planned.host,
            "hy_memory": planned.prompts.version,
            "conversations": planned.conversations,
            "calls": planned.calls,
            "conversations_per_day": planned.volume.per_day,
            "volume_leaves_out": planned.volume.left_out,
            "configurations": [asdict(one) for one in scores],
        }
    )


def _print_scores(scores: Sequence[Score], caption: str) -> None:
    print_table(
        ["CONFIGURATION", "ANSWERED", *(measure.heading for measure in MEASURES)],
        ([one.name, f"{one.answered}/{one.planned}", *(m.text(one) for m in MEASURES)] for one in scores),
    )
    say(f"\n{caption}. Reconciling and digests are not included.")
    for one in scores:
        for note in one.notes:
            say(f"{one.name}: {note}")
