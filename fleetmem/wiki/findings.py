"""What can be wrong with a wiki."""

from dataclasses import dataclass
from enum import StrEnum


class FindingKind(StrEnum):
    BROKEN_LINK = "broken_link"
    FRONT_MATTER = "front_matter"
    FEW_LINKS = "few_links"
    ORPHAN = "orphan"
    NOT_IN_INDEX = "not_in_index"
    STALE = "stale"
    RAW_UNCOMPILED = "raw_uncompiled"
    RAW_CHANGED = "raw_changed"


@dataclass(frozen=True)
class WikiFinding:
    kind: FindingKind
    page: str  # relative to the vault
    detail: str  # what is wrong, then the remedy
    line: int | None = None
