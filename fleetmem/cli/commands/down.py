"""Stop the sidecars. Their data stays."""

import click

from fleetmem.cli.fleet import errors_in, errors_json, finish, load_fleet
from fleetmem.cli.long_work import under_way
from fleetmem.cli.options import json_option, limit_option
from fleetmem.cli.output import print_json, say
from fleetmem.cli.settings import current_settings
from fleetmem.controller.fleet import caught
from fleetmem.controller.install.lifecycle import take_down
from fleetmem.controller.state.placements import Placements
from fleetmem.errors import FleetmemError


@click.command("down")
@limit_option
@json_option
def command(limit: tuple[str, ...], as_json: bool) -> None:
    """Deliver what is queued, and stop the sidecars. Their data stays, and `apply` starts them again."""
    fleet = load_fleet()
    with under_way("Some nodes may have stopped, and no write is lost. `fleetmem down` stops the rest."):
        results = fleet.each(fleet.nodes(limit), caught(lambda host: take_down(fleet.link(host))))
    stopped = {host: drained for host, drained in results.items() if not isinstance(drained, FleetmemError)}
    Placements(current_settings().state_folder).mark_downed(stopped)
    if as_json:
        hosts = [
            {"host": host, "was_running": drained is not None, "queued": drained and drained.still_queued}
            for host, drained in stopped.items()
        ]
        print_json({"ok": not errors_in(results), "hosts": hosts, "errors": errors_json(results)})
    else:
        for host, drained in stopped.items():
            left = (
                f"; {drained.still_queued} writes wait in its journal"
                if drained and drained.still_queued
                else ""
            )
            say(f"{host}: {'stopped' if drained else 'was not running'}{left}")
    finish(results)
