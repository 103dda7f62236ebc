"""Reads a profile's free `config`, and checks the rules between its keys."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from fleetmem.inventory.document import Document
from fleetmem.inventory.problems import KeyPath, looks_like_secret
from fleetmem.inventory.profile import ArchivePolicy, Profile, Provider, names_a_secret
from fleetmem.inventory.syntax import compose_file
from fleetmem.secrets.reference import is_reference

_SET_BY_KEY: dict[KeyPath, str] = {
    ("memory", "provider"): "provider",
    ("memory", "memory_char_limit"): "memory_char_limit",
    ("memory", "user_char_limit"): "user_char_limit",
    ("memory", "nudge_interval"): "nudge_interval",
    ("skills", "external_dirs"): "skills",
    ("mcp_servers",): "mcp_servers",
    **{("model", key): "model" for key in ("provider", "default", "base_url", "api_key")},
}
_PROVIDER_OF_KEY = {
    "recall_characters": Provider.FLEETMEM,
    "write_turn_window": Provider.HY_MEMORY,
    "runtime_memory": Provider.RUNTIME_MEMORY,
    "honcho": Provider.HONCHO,
}
_Spot = tuple[int, str | int, str]  # a scalar's line, its key or index, and its text
_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def settle_profiles(profiles: dict[str, Profile], document: Document) -> None:
    """Gives the values of each `config` their types, in place."""
    has_config = any(profile.config for profile in profiles.values())
    quoted = set(_quoted_scalars(compose_file(Path(document.file)), set())) if has_config else set()
    for name, profile in profiles.items():
        here = ("profiles", name)
        profile.config.update(_typed(profile.config, (*here, "config"), profile, quoted, document))
        for key, provider in _PROVIDER_OF_KEY.items():
            misplaced = key in profile.model_fields_set and profile.provider is not provider
            if misplaced and not document.doubts((*here, "provider")):
                document.report((*here, key), f"only the provider {provider} reads this. Remove it.")
        if profile.archive is ArchivePolicy.AUTO and not profile.provider.takes_graduates:
            message = "entries graduate only to fleetmem, hy-memory or honcho. Use review."
            document.report((*here, "archive"), message)
        if profile.wiki and "wiki" in profile.mcp_servers:
            message = "the profile's wiki has this name. Choose another."
            document.report((*here, "mcp_servers", "wiki"), message)


def _typed(value: Any, path: KeyPath, profile: Profile, quoted: set[_Spot], document: Document) -> Any:
    inner = path[3:]
    for owned, key in _SET_BY_KEY.items():
        replaces = inner == owned or (inner == owned[:-1] and not isinstance(value, dict))
        if replaces and (key != "model" or profile.model):
            document.reject(path, f"another key sets this. Remove it, and use the profile's {key}.")
    if isinstance(value, dict):
        for dotted in (key for key in value if "." in key and not inner):
            document.reject((*path, dotted), "Hermes reads no dotted keys. Nest one key below the other.")
        return {key: _typed(item, (*path, key), profile, quoted, document) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item, (*path, n), profile, quoted, document) for n, item in enumerate(value)]
    if not isinstance(value, str):
        return value
    typed = value if (document.line_of(path), path[-1], value) in quoted else _read_plain(value)
    is_secret = names_a_secret(str(path[-1])) or (value.startswith("sk-") and looks_like_secret(value))
    if is_reference(value) or (is_secret and typed and isinstance(typed, str) and "${" not in value):
        message = "a key would reach the disk. Name it under the profile's secrets, and write ${NAME}."
        document.reject(path, message)
    return typed


def _read_plain(text: str) -> Any:
    """As Hermes reads YAML, except that `3:00` and `007` stay text."""
    if re.fullmatch(r"[-+]?(0|[1-9][0-9_]{0,30})", text):
        return int(text.replace("_", ""))
    if re.fullmatch(r"([-+]?(0|[1-9][0-9]{0,30})\.[0-9]*|\.[0-9]+)([eE][-+][0-9]{1,2})?", text):
        return float(text)
    return _TRUTHS.get(text.lower(), text)


def _quoted_scalars(node: Node | None, seen: set[int], line: int = 0, name: str | int = 0) -> Iterator[_Spot]:
    """Each by its key's line, since a document keeps every scalar as text and forgets the quotes."""
    if isinstance(node, ScalarNode):
        if node.style:
            yield line, name, node.value
    elif id(node) not in seen:
        seen.add(id(node))
        if isinstance(node, MappingNode):
            for key, value in node.value:
                yield from _quoted_scalars(value, seen, key.start_mark.line + 1, str(key.value))
        elif isinstance(node, SequenceNode):
            for index, item in enumerate(node.value):
                yield from _quoted_scalars(item, seen, item.start_mark.line + 1, index)
