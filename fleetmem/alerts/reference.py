"""The tables of checks and alerts in docs/checks.md. `python -m fleetmem.alerts.reference PAGE` rewrites them."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fleetmem.checks.alert_names import AlertName
from fleetmem.checks.definition import CheckDefinition, DefinedCheck, Drift
from fleetmem.checks.host import HOST_CHECKS
from fleetmem.hermes.checks import PROFILE_CHECKS
from fleetmem.inventory.section import attribute_docstrings

_BEGIN, _END = "<!-- The table of {} is generated from the code: `make docs`. -->", "<!-- End of table. -->"


def with_reference(page: str) -> str:
    for kind, rows in (("checks", _check_rows()), ("alerts", _alert_rows())):
        start = page.index(_BEGIN.format(kind)) + len(_BEGIN.format(kind))
        table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
        page = f"{page[:start]}\n\n{table}\n{page[page.index(_END, start) :]}"
    return page


def _check_rows() -> Iterator[tuple[str, ...]]:
    """A name that both a host and a profile have gets one row."""
    yield from (("Check", "Meaning", "Fix", "Alert"), ("---",) * 4)
    checks: list[DefinedCheck[Any, ..., Any]] = [*HOST_CHECKS, *PROFILE_CHECKS]
    for name in dict.fromkeys(check.name for check in checks):
        named = [check for check in checks if check.name == name]
        meanings, fixes = zip(*(_described(name, check.judge.__doc__) for check in named), strict=True)
        alerts = dict.fromkeys(f"`{alert}`" for check in named for alert in _alerts(check.definition))
        yield f"`{name}`", " ".join(meanings), " ".join(dict.fromkeys(fixes)), ", ".join(alerts)


def _alerts(definition: CheckDefinition) -> list[AlertName]:
    if definition.raises:
        return [definition.raises.name]
    return [*definition.alerts, *([] if definition.drift is Drift.NEVER else [AlertName.DRIFT])]


def _alert_rows() -> Iterator[tuple[str, ...]]:
    yield from (("Alert", "Meaning", "Fix"), ("---",) * 3)
    texts = dict(attribute_docstrings(AlertName))
    for name in AlertName:
        yield f"`{name}`", *_described(name, texts.get(name.name))


def _described(name: str, docstring: str | None) -> tuple[str, str]:
    found = re.fullmatch(r"(.+) Fix: (.+)", " ".join((docstring or "").split()))
    if found is None:
        raise ValueError(f'{name} needs a docstring that says what it means, and then "Fix:" and what to do')
    return found[1], found[2]


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.write_text(with_reference(target.read_text(encoding="utf-8")), encoding="utf-8")
