"""The --for option. It has no "for ever": a forgotten silence or pause is a silent failure."""

from datetime import timedelta

import click

from fleetmem.inventory.duration import parse_duration


def _parse(_: click.Context, __: click.Parameter, text: str) -> timedelta:
    try:
        lasting = parse_duration(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    if not lasting:
        raise click.BadParameter("cannot be zero. Use a time such as 30m or 2d.")
    return lasting


for_option = click.option(
    "--for", "lasting", default="2h", show_default=True, metavar="TIME", callback=_parse, help="How long."
)
