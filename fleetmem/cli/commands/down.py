"""Stop the sidecars. Their data stays."""

import click

from fleetmem.cli.options import json_option, limit_option, load_fleet
from fleetmem.cli.output import errors_json, finish, print_json, say, show_event
from fleetmem.operations import down


@click.command("down")
@limit_option
@json_option
def command(limit: tuple[str, ...], as_json: bool) -> None:
    """Deliver what is queued, and stop the sidecars. Their data stays, and `apply` starts them again."""
    stopped, errors = down.run(load_fleet(), limit, show_event)
    if as_json:
        hosts = [
            {"host": host, "was_running": drained is not None, "queued": drained and drained.still_queued}
            for host, drained in stopped.items()
        ]
        print_json({"ok": not errors, "hosts": hosts, "errors": errors_json(errors)})
    else:
        for host, drained in stopped.items():
            queued = drained.still_queued if drained else 0
            left = f"; {queued} writes wait in its journal" if queued else ""
            say(f"{host}: {'stopped' if drained else 'was not running'}{left}")
    finish(errors)
