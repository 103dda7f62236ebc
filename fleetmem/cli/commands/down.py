"""Stop the sidecars. Their data stays."""

import click

from fleetmem.cli.fleet import errors_json, finish, load_fleet
from fleetmem.cli.long_work import show_event
from fleetmem.cli.options import json_option, limit_option
from fleetmem.cli.output import print_json, say
from fleetmem.operations import down
from fleetmem.operations.fleet import errors_in, successes_in


@click.command("down")
@limit_option
@json_option
def command(limit: tuple[str, ...], as_json: bool) -> None:
    """Deliver what is queued, and stop the sidecars. Their data stays, and `apply` starts them again."""
    results = down.run(load_fleet(), limit, show_event)
    stopped = successes_in(results)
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
