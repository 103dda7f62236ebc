"""Reads policies/ beside an inventory, over the packaged defaults."""

import copy
import functools
import os
from pathlib import Path
from typing import Any

from fleetmem.inventory.document import Document, read_document
from fleetmem.inventory.policies import Policies, policy_models
from fleetmem.inventory.problems import InvalidFilesError, Problem, suggestion
from fleetmem.inventory.section import overlay
from fleetmem.inventory.validation import NO_VALUE, read_as
from fleetmem.packaged import packaged_folder


def load_policies(base_dir: Path, labels: list[str] | None = None) -> Policies:
    """`labels` are the inventory's hosts and groups, where they are known."""
    folder = base_dir / "policies"
    problems = _stray_files(folder)
    policies: dict[str, Any] = {}
    for name, model in policy_models().items():
        own = folder / f"{name}.yaml"
        try:
            defaults = copy.deepcopy(_packaged(own.name))
            document = read_document(own) if os.path.lexists(own) else defaults
        except InvalidFilesError as error:
            problems += error.problems
            continue
        policies[name] = read_as(model, overlay(defaults.data, document.data), document, base_dir.absolute())
        for path in document.blanks:
            document.reject(path, NO_VALUE)
        if labels is not None:
            _check_overrides(document, labels)
        problems += document.problems
    if problems:
        raise InvalidFilesError(problems)
    return Policies(**policies)


@functools.cache
def _packaged(name: str) -> Document:
    """Parsed once, since the controller loads its inventory again and again."""
    return read_document(packaged_folder("policies") / name)


def _check_overrides(document: Document, labels: list[str]) -> None:
    overrides = document.data.get("overrides")
    for name in overrides if isinstance(overrides, dict) else ():
        if name not in labels:
            message = f"no host or group has this name. {suggestion(name, labels)}"
            document.reject(("overrides", name), message)


def _stray_files(folder: Path) -> list[Problem]:
    """A misnamed policy would leave the defaults in force, in silence."""
    known = [f"{name}.yaml" for name in policy_models()]
    try:
        names = os.listdir(folder) if os.path.lexists(folder) else []
    except OSError as error:
        return [Problem(str(folder), None, None, f"{error.strerror}. Make it a folder that can be read.")]
    return [
        Problem(str(folder / name), None, None, f"no policy has this name. {suggestion(name, known)}")
        for name in names
        if name.lower().endswith((".yaml", ".yml", ".yaml.txt")) and name not in known and name[0] != "."
    ]
