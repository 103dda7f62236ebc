"""The tables of keys in docs/inventory.md. `python -m fleetmem.inventory.reference PAGE` rewrites them."""

import copy
import json
import sys
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from fleetmem.inventory.keys import InventoryKeys
from fleetmem.inventory.policies import policy_models
from fleetmem.inventory.section import bare_type, descriptions, is_section
from fleetmem.inventory.times import format_duration

MARKER = "<!-- All below is generated from the code: `make docs`. -->"


def with_reference(page: str) -> str:
    """The page up to its marker, then a table for each file."""
    files = {"inventory.yaml": InventoryKeys} | {f"policies/{n}.yaml": m for n, m in policy_models().items()}
    lines = [page[: page.index(MARKER)] + MARKER]
    for file, model in files.items():
        lines += ["", f"## Keys of {file}", "", "| Key | Default | Meaning |", "|---|---|---|"]
        for key, field in described_keys(model):
            meaning = " ".join((field.description or "").split()).replace("|", "\\|")
            lines.append(f"| `{key}` | {_default(field)} | {meaning} |")
    return "\n".join(lines) + "\n"


def described_keys(
    model: type[BaseModel], prefix: str = "", listed: set[type] | None = None
) -> Iterator[tuple[str, FieldInfo]]:
    """Every key, depth first. A section that may stand in two places is listed at the first."""
    listed = set() if listed is None else listed
    listed.add(model)
    meanings = descriptions(model)
    for name, field in model.model_fields.items():
        key, held = prefix + name, bare_type(field.annotation)
        described = copy.copy(field)
        described.description = meanings.get(name)
        yield key, described
        if get_origin(held) is dict:
            key, held = f"{key}.NAME", bare_type(get_args(held)[1])
        elif get_origin(held) in (list, tuple):
            key, held = f"{key}[]", bare_type(get_args(held)[0])
        if is_section(held) and held not in listed:
            yield from described_keys(held, f"{key}.", listed)


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    if default in (None, (), [], {}) or isinstance(default, BaseModel):
        return ""
    if isinstance(default, timedelta):
        return f"`{format_duration(default)}`"
    return f"`{default if isinstance(default, str) else json.dumps(default, default=str)}`"


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.write_text(with_reference(target.read_text(encoding="utf-8")), encoding="utf-8")
