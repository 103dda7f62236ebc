"""A policy's `overrides`: other values for a host or a group."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from fleetmem.inventory.section import Section

SectionT = TypeVar("SectionT", bound=Section)


def overridden(
    base: SectionT, overrides: Mapping[str, SectionT], host: str, groups: Sequence[str]
) -> SectionT:
    """Groups apply in the order that the host lists them, and its own name last."""
    for label in (*groups, host):
        if label in overrides:
            base = _merged(base, overrides[label])
    return base


def _merged(base: SectionT, over: SectionT) -> SectionT:
    given = {name: getattr(over, name) for name in over.model_fields_set}
    nested = {name: _merged(getattr(base, name), v) for name, v in given.items() if isinstance(v, Section)}
    return base.model_copy(update=given | nested)
