"""See the whole job on this machine, with no keys and a scripted model."""

import contextlib
import signal
import time

import click

from fleetmem.cli.output import show_event
from fleetmem.demo import showroom
from fleetmem.demo.fleet import hy_memory_python, set_stage
from fleetmem.demo.tour import tour
from fleetmem.operations.events import stage


@click.command("demo")
@click.option("--serve", is_flag=True, help="Keep the fleet up afterwards, with its console, until Ctrl-C.")
def command(serve: bool) -> None:
    """Roll out real sidecars for five agents, digest under traffic, and raise two alerts.

    The first run installs Hy-Memory. After that it needs no network, and it leaves nothing else behind.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the fleet is taken down
    with stage(show_event, "Hy-Memory to be installed", "Nothing had been started."):
        python = hy_memory_python()
    started = time.monotonic()
    with set_stage(python) as demo:
        tour(demo, furnished=serve)
        if serve:
            click.echo(f"\nThe fleet stays up until Ctrl-C. Its inventory is in {demo.folder}")
            click.echo("In that folder, the commands that the page prints work as they are.")
            with contextlib.suppress(KeyboardInterrupt):
                showroom.serve(demo)
    click.echo(
        f"\nDone in {time.monotonic() - started:.0f} s, and cleaned up. For a fleet of your own: fleetmem init"
    )
