"""Checks a vault that has been read, and accepts changes to its raw sources."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from fleetmem.errors import BadInputError
from fleetmem.wiki.judge import STALE_DAYS, WikiFinding, judge
from fleetmem.wiki.record import RawRecord
from fleetmem.wiki.vault import Vault, composed


@dataclass(frozen=True)
class WikiReport:
    findings: list[WikiFinding]
    unread: Mapping[str, str]
    pages: int
    raw_sources: int
    newly_recorded: int


def check_vault(vault: Vault, record: RawRecord, today: date, stale_days: int = STALE_DAYS) -> WikiReport:
    """A new raw source is recorded as it is. A changed one keeps its old hash, and so stays a finding."""
    with record.editing() as recorded:
        new = {path: value for path, value in vault.hashes.items() if path not in recorded}
        recorded |= new
    findings = judge(vault, recorded, today, stale_days)
    return WikiReport(findings, vault.unread, len(vault.pages), len(vault.hashes), len(new))


def accept_changes(vault: Vault, record: RawRecord, only: Sequence[str] = ()) -> list[str]:
    """Returns the sources whose change or removal is no longer a finding."""
    with record.editing() as recorded:
        changed = [p for p, value in recorded.items() if vault.hashes.get(p) != value and not vault.hides(p)]
        chosen = list(dict.fromkeys(map(composed, only))) or changed
        if others := sorted(set(chosen) - set(changed)):
            raise BadInputError(
                f"{', '.join(others)}: not a changed raw source. Name it as `wiki check` does. Nothing was accepted."
            )
        for path in chosen:
            del recorded[path]
        recorded |= {path: vault.hashes[path] for path in chosen if path in vault.hashes}
    return chosen
