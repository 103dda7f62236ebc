"""Asks for the text that is to be erased, and prints where it was found. It never prints the text."""

import json
import sys
from collections.abc import Callable
from dataclasses import asdict
from typing import BinaryIO, NoReturn

import click

from fleetmem.cli.output import errors_json, finish, print_json, progress, say
from fleetmem.errors import BadInputError
from fleetmem.operations.erase import LONGEST_TEXT, Erasure
from fleetmem.wording import counted

_LARGEST_FILE = 8 * LONGEST_TEXT  # bytes: enough to tell that a text is too long


def read_text(file: BinaryIO | None) -> str:
    """Without the line end or the spaces that an editor or `echo` puts around it."""
    if file is None and not sys.stdin.isatty():
        raise BadInputError(
            "there is no terminal to ask for the text on. Give it with --text-file FILE, or -."
        )
    try:
        content = file.read(_LARGEST_FILE) if file else b""
        text = content.decode(json.detect_encoding(content)).replace("\r\n", "\n")
        text = text if file else click.prompt("Text to erase", hide_input=True, err=True)
    except UnicodeError:
        raise BadInputError(
            "the text is too long, or is not UTF-8. Save it alone in a file, as UTF-8."
        ) from None
    if "\0" in text:
        raise BadInputError("the text holds a NUL, so it is no text. Save it alone in a file, as UTF-8.")
    if (lines := len(text.strip().splitlines())) > 1:
        progress(f"note: its {lines} lines are looked for as one text. To erase each, give one at a time.")
    return text.strip()


def print_places(found: Erasure, line: Callable[[str], None]) -> None:
    for place in found.places:
        line(f"{place.host}: {place.place}: found {counted(place.found, 'time')}; {place.fate}")


def conclude(found: Erasure, *, dry_run: bool, as_json: bool) -> NoReturn:
    left = [place for place in found.places if place.left]
    failed = bool(left) and not dry_run
    if as_json:
        print_json(
            {
                "ok": not (failed or found.errors),
                "dry_run": dry_run,
                "places": list(map(asdict, found.places)),
                "beyond_reach": found.beyond_reach,
                "errors": errors_json(found.errors),
            }
        )
    else:
        if dry_run:
            print_places(found, say)
        for place in () if dry_run else left:
            say(f"{place.host}: {place.place}: it is LEFT in {', '.join(place.files)}")
        if not (dry_run or found.errors) and any(place.dropped for place in left):
            say(
                "The last copy of a bank's memories is never dropped. If you no longer need it, delete it yourself."
            )
        if not left:
            say(
                f"{'Erased. A second search finds it' if found.places else 'It is'} in no file that was searched."
            )
        say("\n  ".join(["Beyond fleetmem's reach:", *found.beyond_reach]))
        if dry_run:
            say("Nothing was changed.")
    # What is left on a host that is away is not known to be a failure.
    finish(found.errors, failed=any(place.host not in found.errors for place in left) and failed)
