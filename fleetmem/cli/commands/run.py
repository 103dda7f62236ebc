"""Watch the fleet: supply secrets, start the digests, and send alerts."""

import signal
from contextlib import ExitStack

import click

from fleetmem.cli.alert_list import alert_json, print_alerts
from fleetmem.cli.options import Settings, current_settings, json_option
from fleetmem.cli.output import finish, print_json, progress, show_event
from fleetmem.errors import BadInputError
from fleetmem.operations import run


@click.command()
@click.option("--once", is_flag=True, help="Take one pass, wait for the windows that are due, and exit.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    envvar="FLEETMEM_PORT",
    help="The loopback port of the console and /metrics; 0 for any. [env: FLEETMEM_PORT; default: 19500]",
)
@click.option("--no-page", is_flag=True, help="Serve neither the console nor /metrics.")
@json_option
def command(once: bool, port: int | None, no_page: bool, as_json: bool) -> None:
    """Watch the fleet: supply secrets, start the digests, and send alerts.

    With --once, the exit code is 0 when all that was found has been sent, whatever that was.
    """
    if as_json and not once:
        raise BadInputError(
            "--json goes with --once. For a running controller, use `fleetmem alerts --json`."
        )
    settings = current_settings()
    if not once:
        _keep_watching(settings, port, no_page)
        return
    alerts, unsent = run.once(settings.inventory_file, settings.state_folder, show_event)
    if as_json:
        print_json({"ok": not unsent, "alerts": [alert_json(alert) for alert in alerts], "unsent": unsent})
    else:
        print_alerts(alerts)
    finish(failed=bool(unsent))


def _keep_watching(settings: Settings, port: int | None, no_page: bool) -> None:
    from fleetmem.operations import sign_in
    from fleetmem.web.server import serve_console

    with ExitStack() as stack:
        watching = run.watching(settings.inventory_file, settings.state_folder, show_event)
        daemon, loop = stack.enter_context(watching)
        for ending in (signal.SIGTERM, signal.SIGINT):
            signal.signal(ending, lambda *_: loop.stop())
        signal.signal(signal.SIGHUP, lambda *_: loop.pass_now())
        url = None if no_page else stack.enter_context(serve_console(daemon, port, loop.pass_now))
        sign_in.announce(settings.state_folder, url)
        if url:
            progress(f"The status page is at {url}")
        loop.run()
