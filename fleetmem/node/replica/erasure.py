"""Finds a text in a replica, and removes the older objects that may hold it."""

import re
from collections import Counter
from collections.abc import Sequence

from fleetmem.host.erase.needle import Needle
from fleetmem.node.replica.contents import Contents, Generation
from fleetmem.node.replica.store import Store
from fleetmem.protocol.windows import Snapshot
from fleetmem.snapshots.retention import irreplaceable

_STREAM = re.compile(r"(journal/[^/]+)/(?:base|log|archive)[-\d]+|(snapshots/[^/]+)/(?:stores|hermes)")


def count_in(store: Store, contents: Contents, needle: Needle) -> dict[str, int]:
    """By folder. It reads the whole replica."""
    found = Counter[str]()
    for name in filter(None, map(_STREAM.fullmatch, contents.objects)):
        found[name[1] or name[2]] += needle.count_in(store.reading(name[0]))
    return dict(+found)


def objects_to_delete(
    contents: Contents, current: Generation, holding: set[str], held: Sequence[Snapshot], needed: Snapshot
) -> list[str]:
    """Older generations go unread, since their effects are packed where no search sees them. Manifests come first.

    What a lost machine left stays, if this one started afresh and so has none of it.
    """
    ids = {folder.removeprefix("snapshots/") for folder in holding if folder.startswith("snapshots/")}
    folders = {f"snapshots/{each}" for each in ids - irreplaceable(held, ids) - {needed.id}}
    afresh = any(snapshot.journal_id != needed.journal_id for snapshot in held)
    older = (
        each
        for each in contents.generations
        if each < current and (each.owner == current.owner or not afresh)
    )
    folders |= {f"journal/{generation}" for generation in older}
    names = (name for name in contents.objects if name.rpartition("/")[0] in folders)
    return sorted(names, key=lambda name: not name.endswith("/manifest"))
