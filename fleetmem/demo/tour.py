"""The guided tour. Every claim that it prints is checked, and it fails if one does not hold."""

import json
import timeit
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import click

from fleetmem.demo.faults import Thinks
from fleetmem.demo.fleet import VERSION, DemoAgent, DemoFleet, traffic
from fleetmem.demo.sentences import topic_facts
from fleetmem.demo.showroom import furnish
from fleetmem.errors import FleetmemError

_TOPICS = {"ops": "boiler", "scout": "kayak", "clerk": "archive", "cook": "pantry", "tutor": "piano"}
_QUESTION = "Who is the boiler supplier?"
_SECONDS_A_CALL = 1.5


def tour(stage: DemoFleet, *, furnished: bool = False) -> None:
    click.echo(
        f"The sidecars are real Hy-Memory {VERSION}. The model is scripted, and nothing leaves this machine."
    )
    _heading("Roll out two hosts for five agents")
    stage.fleetmem("apply")
    _store_and_recall(stage)
    _heading("Check what each host really does")
    checks = json.loads(stage.fleetmem("verify", "--json", shown=False))["checks"]
    stage.fleetmem("verify", "--limit", "pi")
    statuses = Counter(check["status"] for check in checks)
    click.echo(f"In the whole fleet: {', '.join(f'{count} {status}' for status, count in statuses.items())}")
    _digest_under_traffic(stage)
    if furnished:
        _heading("Fill the banks with something to look at")
        furnish(stage)
    _break_the_model(stage)


def _store_and_recall(stage: DemoFleet) -> None:
    # The model must be most of a write's time, or on a slow machine no write would later be too fast.
    idle_write = min(timeit.repeat(lambda: stage.agents["ops"].say("Hello.", wait=True), number=1, repeat=3))
    seconds = max(_SECONDS_A_CALL, round(10 * idle_write, 1))
    _heading(f"Store five facts for each agent, with a model that takes {seconds} s a call")
    stage.gateway.latency.update(extract=seconds, reconcile=seconds)

    def learn(agent: DemoAgent) -> None:
        for fact in topic_facts(_TOPICS[agent.name], 5):
            agent.say(fact, wait=True)

    with ThreadPoolExecutor(len(stage.agents)) as pool:
        list(pool.map(learn, stage.agents.values()))
    own, neighbours = (stage.agents[name].recall(_QUESTION) or ["nothing"] for name in ("ops", "scout"))
    click.echo(f'"{_QUESTION}"\n  ops recalls:   {own[0]}\n  scout recalls: {neighbours[0]}')
    is_private = "boiler supplier" in own[0] and "boiler" not in " ".join(neighbours)
    _require(is_private, "only ops should know that")


def _digest_under_traffic(stage: DemoFleet) -> None:
    _heading("Run the digest windows, one host at a time, while the agents keep talking")
    with traffic(list(stage.agents.values()), _QUESTION) as counts:
        stage.fleetmem("digest")
    click.echo(
        f"Meanwhile: {counts.writes} writes and {counts.searches} searches, of which {counts.failed} failed."
    )
    _require(not counts.failed, "no write or search should fail during a window")


def _break_the_model(stage: DemoFleet) -> None:
    _heading("Now the model answers at once, as a wrong one would, and then thinks past its token cap")
    for agent in stage.agents.values():
        agent.say("That was all.", wait=True)  # behind what the windows held back
    stage.gateway.latency.clear()
    ops = stage.agents["ops"]
    for fact in topic_facts("garden", 6):
        ops.say(fact, wait=True)
    stage.gateway.inject(Thinks(20_000), "reconcile")
    ops.say("The boiler supplier is Contoso.", wait=True)
    stage.fleetmem("run", "--once")
    alerts = json.loads(stage.fleetmem("alerts", "--json", shown=False))["alerts"]
    firing = {alert["name"] for alert in alerts}
    _require({"writes_too_fast", "token_cap_hit"} <= firing, "both alerts should fire")
    recalled = " ".join(ops.recall(_QUESTION) or [])
    _require("Contoso" in recalled, "the write that hit the cap should be stored")
    click.echo("The write that hit the cap was asked for again with a higher one, and ops recalls it.")


def _heading(text: str) -> None:
    click.secho(f"\n== {text}", fg="cyan", bold=True)


def _require(holds: bool, claim: str) -> None:
    if not holds:
        raise FleetmemError(f"the demo failed: {claim}.")
