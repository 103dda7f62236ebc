"""Compare models on your own conversations."""

import os
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from fleetmem.bench import configurations as bench_configurations
from fleetmem.bench import host as bench_host
from fleetmem.bench.chart import draw_chart
from fleetmem.bench.configurations import Configuration
from fleetmem.bench.conversations import read_conversations
from fleetmem.bench.scores import MEASURES, Score, score
from fleetmem.cli.completion import complete_hosts
from fleetmem.cli.fleet import load_fleet
from fleetmem.cli.options import dry_run_option, json_option, yes_option
from fleetmem.cli.output import confirm, print_json, print_table, progress, say
from fleetmem.errors import BadInputError, ExitCode
from fleetmem.protocol.spec import HOST_FILE_PREFIX, SidecarSpec

_SWITCHES = {"on": True, "off": False, "unset": None}
_FILE = click.Path(dir_okay=False, path_type=Path)
_CHARACTERS_PER_TOKEN = 4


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
    fleet = load_fleet()
    host, spec = bench_host.sidecar_named(fleet, host_name)
    configurations = _configurations(models, thinking, config, spec.sidecar)
    if chart and not (chart.suffix.lower() == ".svg" and os.access(chart.parent, os.W_OK)):
        raise BadInputError(
            f"--chart {chart}: give a name that ends in .svg, in a folder that you can write to."
        )
    if conversations:
        talks = read_conversations(conversations)[-samples:]
    else:
        talks = bench_host.latest_conversations(fleet, host, samples)
    secrets = fleet.secrets.resolve(
        ref for one in configurations for ref in one.sidecar.llm.secret_references
    )
    volume = bench_host.Volume(per_day, {}) if per_day else bench_host.daily_volume(fleet)
    prompts = bench_host.real_prompts(fleet, host, spec, talks)

    calls = len(talks) * len(configurations)
    caption = f"{len(talks)} conversations, with the prompts of Hy-Memory {prompts.version}"
    caption += f"; costs at {volume.per_day:.1f} conversations a day" if volume.per_day else ""
    result: dict[str, Any] = {
        "host": host.name,
        "hy_memory": prompts.version,
        "conversations": len(talks),
        "calls": calls,
        "conversations_per_day": volume.per_day,
        "volume_leaves_out": volume.left_out,
    }
    _announce(say if dry_run and not as_json else progress, caption, configurations, prompts, volume)
    if dry_run:
        if as_json:
            print_json({"ok": True, **result, "configurations": []})
        return
    confirm(f"Make {calls} model calls?", yes)

    from fleetmem.bench.calls import run_calls  # aiohttp is slow to import

    results = run_calls(configurations, secrets, prompts.requests, parallel, progress)
    scores = [score(one, made, len(talks), volume.per_day) for one, made in results.items()]
    ok = all(one.answered == one.planned for one in scores)
    if as_json:
        print_json({"ok": ok, **result, "configurations": [asdict(one) for one in scores]})
    else:
        _print_scores(scores, caption)
    if chart:
        _write_chart(chart, draw_chart(scores, caption))
    raise click.exceptions.Exit(ExitCode.OK if ok else ExitCode.FAILED)


def _configurations(
    models: Sequence[str], thinking: Sequence[str], file: Path | None, sidecar: SidecarSpec
) -> list[Configuration]:
    if file and (models or thinking):
        raise BadInputError("--config takes the place of --model and --thinking. Give one or the other.")
    if file:
        found = bench_configurations.from_file(file, sidecar)
    else:
        found = bench_configurations.from_flags(models, [_SWITCHES[word] for word in thinking], sidecar)
    for one in found:
        if any(reference.startswith(HOST_FILE_PREFIX) for reference in one.sidecar.llm.secret_references):
            raise BadInputError(
                f"{one.name}: a host-file: key stays on its host, and bench calls the gateway from here. "
                "Use --config, with an api_key in vault:, env: or file:."
            )
    return found


def _announce(
    tell: Callable[[str], None],
    caption: str,
    configurations: Sequence[Configuration],
    prompts: bench_host.Prompts,
    volume: bench_host.Volume,
) -> None:
    characters = sum(len(m["content"]) for request in prompts.requests for m in request["messages"])
    read, count = characters // _CHARACTERS_PER_TOKEN, len(prompts.requests)
    tell(f"{count * len(configurations)} calls: {caption}.")
    for one in configurations:
        most = count * one.max_tokens
        line = f"  {one.name}: about {read:,} tokens to {one.base_url}, and at most {most:,} back"
        if one.price:
            line += f"; cost at most about {(read * one.price.input + most * one.price.output) / 1e6:.2f}"
        tell(line)
    for host, reason in volume.left_out.items():
        tell(f"The daily volume leaves out {host}: {reason}")
    if volume.per_day is None:
        tell("No journal shows a conversation in the last week. For a cost a day, give --per-day.")


def _print_scores(scores: Sequence[Score], caption: str) -> None:
    print_table(
        ["CONFIGURATION", "ANSWERED", *(measure.heading for measure in MEASURES)],
        ([one.name, f"{one.answered}/{one.planned}", *(m.text(one) for m in MEASURES)] for one in scores),
    )
    say(f"\n{caption}. Reconciling and digests are not included.")
    for one in scores:
        for note in one.notes:
            say(f"{one.name}: {note}")


def _write_chart(path: Path, svg: str) -> None:
    try:
        path.write_text(svg, encoding="utf-8")
    except OSError as error:
        progress(f"{path}: the chart was not written: {error.strerror}.")
        raise click.exceptions.Exit(ExitCode.FAILED) from error
