"""What the tests of the owner's commands share."""

import gzip
import itertools

import pytest

from tests.support.tools import HY_VERSIONS
from tests.support.waiting import wait_until


def sidecars(*in_ci):
    """Each version in each mode. CI runs those that are named, and `make test-full` all six."""
    return [
        pytest.param(pair, id="-".join(pair), marks=() if pair in in_ci else pytest.mark.long)
        for pair in itertools.product(HY_VERSIONS, ("ultra", "pro", "lite"))
    ]


def listed(fleet, agent, *options):
    return fleet.run("memory", "list", agent, "--json", *options).json["memories"]


def id_of(fleet, agent, words, *options):
    """Of the one memory that holds the words. In lite mode it is a whole turn."""
    (found,) = [memory["id"] for memory in listed(fleet, agent, *options) if words in memory["content"]]
    return found


def _hits(agent, query):
    """With a low bar, since the scripted embedder finds a whole turn of lite mode little like a question."""
    asked = {"query": query, "user_ids": [agent.user_id], "agent_ids": [agent.agent_id], "min_score": 0.05}
    reply = wait_until(
        lambda: not (got := agent.post("search", asked).json).get("degraded") and got, "a full search"
    )
    return [hit for channel in reply["memories"].values() for hit in channel]


def recalled(agent, query):
    """All that the agent is given, histories included."""
    return str(_hits(agent, query))


def believed(agent, query):
    """Only the current text of each hit."""
    return str([(hit.get("evolution_chain") or [hit])[0]["content"] for hit in _hits(agent, query)])


def files_holding(text, *folders):
    """As `grep -ri` would, and inside a replica's compressed objects too."""
    found = []
    for file in (file for folder in folders for file in folder.rglob("*")):
        try:
            content = file.read_bytes() if file.is_file() and not file.is_symlink() else b""
        except FileNotFoundError:
            continue
        unpacked = gzip.decompress(content) if content[:2] == b"\x1f\x8b" else content
        found += [str(file)] * (text.lower().encode() in unpacked.lower())
    return found
