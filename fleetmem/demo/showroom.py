"""`demo --serve`: memories worth browsing, a write that waits for its owner, and agents that keep talking."""

import itertools
import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import click

from fleetmem.demo.fleet import DemoAgent, DemoFleet
from fleetmem.errors import FleetmemError

_CONVERSATIONS = {
    "ops": (
        "My name is Sam. The accountant is Greta. Remind me to renew the domain in March.",
        "The accountant is Olaf.",
        "The router password is hunter2-demo. The guest network is switched off at night.",
    ),
    "scout": (
        "The summer trip is a week on the lakes. The summer ferry is booked for the 4th.",
        "The summer cabin is the one with the jetty. The summer rule is no phones before noon.",
    ),
    "clerk": (
        "The tax deadline is 31 July. Remind me to scan the receipts.",
        "The tax deadline is 30 September.",
    ),
    "cook": (
        "The sourdough starter is fed on Fridays. The sourdough flour is rye.",
        "The sourdough oven is set to 240 degrees. The sourdough proof is overnight. The allergy is walnuts.",
    ),
    "tutor": ("The lesson day is Tuesday. The exam piece is a minuet in G.", "The lesson day is Thursday."),
}
_QUESTIONS = ("Who is the accountant?", "When is the lesson?", "What is the allergy?")
_PAUSE, _SEARCHES_A_WRITE = 4, 8


def furnish(stage: DemoFleet) -> None:
    def talk(agent: DemoAgent) -> None:
        for text in _CONVERSATIONS[agent.name]:
            agent.say(text, wait=True)

    with ThreadPoolExecutor(len(stage.agents)) as pool:
        list(pool.map(talk, stage.agents.values()))
    stage.fleetmem("digest")
    (found, *_) = json.loads(
        stage.fleetmem("memory", "search", "cook", "allergy", "--words", "--json", shown=False)
    )["memories"]
    stage.fleetmem("memory", "correct", found["id"], "The allergy is walnuts and pecans.")
    DemoAgent("gardener", stage.agents["ops"].port).say(
        "The first frost is due in October."
    )  # nobody's, so parked


def serve(stage: DemoFleet) -> None:
    """Until Ctrl-C."""
    stage.gateway.heal()
    stage.fleetmem("silence", "add", "token_cap_hit", "--reason", "The demo caused this on purpose.")
    with stage.start("run", "--port", "0") as controller:
        try:
            _print_link(stage, controller)
            _keep_talking(stage, controller)
        finally:
            controller.terminate()
    raise FleetmemError(f"the demo's controller exited with {controller.returncode}.")


def _print_link(stage: DemoFleet, controller: subprocess.Popen[str]) -> None:
    while controller.poll() is None:
        try:
            link = stage.fleetmem("ui", shown=False).strip()
        except FleetmemError:
            time.sleep(0.5)  # it has not begun to listen
        else:
            click.echo(
                f"Sign in to the console with {link}\nFor another link, run `fleetmem ui` in that folder."
            )
            return


def _keep_talking(stage: DemoFleet, controller: subprocess.Popen[str]) -> None:
    turns = zip(itertools.count(1), itertools.cycle(stage.agents.values()), itertools.cycle(_QUESTIONS))
    for turn, agent, question in itertools.takewhile(lambda _: controller.poll() is None, turns):
        time.sleep(_PAUSE)
        try:
            agent.recall(question)
            if turn % _SEARCHES_A_WRITE == 0:
                stage.agents["ops"].say(f"The step count is {turn * 37}.")
        except OSError as error:  # the visitor may have stopped a host, to see what the console says
            click.echo(f"{agent.name} could not reach its memory: {error}", err=True)
