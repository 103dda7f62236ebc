"""Print a sign-in link to the console of the running controller, and open it."""

import html
import os
import webbrowser
from pathlib import Path

import click

from fleetmem.cli.options import current_inventory, current_settings
from fleetmem.cli.output import progress, say
from fleetmem.errors import BadInputError
from fleetmem.operations import sign_in
from fleetmem.wording import counted, span


@click.command()
@click.option("--no-open", is_flag=True, help="Only print the link.")
@click.option(
    "--remote", is_flag=True, help="Print a link to the inventory's console.url, for another device."
)
@click.option("--sign-out-all", is_flag=True, help="End every session instead, as after losing a phone.")
def command(no_open: bool, remote: bool, sign_out_all: bool) -> None:
    """Print a sign-in link to the console of the running controller, and open it."""
    state_folder = current_settings().state_folder
    if sign_out_all:
        say(f"Ended {counted(sign_in.end_all_sessions(state_folder), 'session')}.")
        return
    base_url = current_inventory().console.url if remote else None
    if remote and not base_url:
        raise BadInputError("--remote needs console.url in the inventory.")
    link = sign_in.new_link(state_folder, base_url)
    say(link)
    is_open = not (no_open or remote) and _open(link)
    state = "It is open in your browser" if is_open else "Open it in a browser"
    progress(f"{state}. It works once, within {span(sign_in.LINK_LASTS)}.")


def _open(link: str) -> bool:
    """Through a file on the user's tmpfs, since every user can read a browser's command line."""
    folder = os.environ.get("XDG_RUNTIME_DIR", "")
    if not (os.path.isdir(folder) and any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))):
        return False
    file = Path(folder, "fleetmem-sign-in.html")
    file.touch(mode=0o600)
    file.write_text(f'<meta http-equiv="refresh" content="0; url={html.escape(link)}">', "utf-8")
    return webbrowser.open(file.as_uri())
