"""Effects: the rows, nodes and edges that a write or a digest changed, as it left them.

The node keeps them in its journal, packed. They hold no vectors, which would be nearly all of their size, and would
tie them to one embedder. A row's vector is embedded again from its text.
"""

import base64
import json
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from .activity import Activity, current, setting
from .bank import Bank
from .errors import FaultError
from .rows import Row
from .stores import kuzu_effects
from .stores.undo_log import Key, UndoLog, decode_time, encode_time
from .stores.vector_store import PAGE, embedded

FORMAT = 1


def keys_in(bank: Bank, log: UndoLog) -> list[Key] | None:
    """None if the attempt changed another collection, such as Hy-Memory's optional one for entities."""
    rows = log.of_kind("row")
    if any(collection != bank.collection.name for collection, _ in rows):
        return None
    in_graph = (key for key in (*log.images, *log.implied) if key[0] != "row")
    return list(dict.fromkeys([*(("row", row_id) for _, row_id in rows), *in_graph]))


def read(bank: Bank, keys: Iterable[Sequence[str]]) -> str:
    """As the bank has them now. What it no longer has is None."""
    # Piece by piece, since a digest marks up to 10,000 rows, and those take 400 MB as objects.
    packer = zlib.compressobj()
    packed = [packer.compress(b'{"format": %d, "images": [' % FORMAT)]
    for number, image in enumerate(_images(bank, list(map(tuple, keys)))):
        packed.append(packer.compress(b", " * bool(number) + json.dumps(image, default=encode_time).encode()))
    return base64.b64encode(b"".join([*packed, packer.compress(b"]}"), packer.flush()])).decode()


def _images(bank: Bank, keys: Sequence[Key]) -> Iterator[tuple[Key, Any]]:
    ids = [key[1] for key in keys if key[0] == "row"]
    for start in range(0, len(ids), PAGE):
        rows = bank.collection.get(page := ids[start : start + PAGE])
        yield from ((("row", row_id), rows.get(row_id)) for row_id in page)
    if graph := bank.graph:
        yield from ((key, kuzu_effects.image_of(graph, key)) for key in keys if key[0] != "row")


def apply(bank: Bank, attempt_id: str, packed: Sequence[str]) -> list[str]:
    """In order, to a copy of a bank that nothing else uses. Returns its faults, after which the copy is useless."""
    activity, images = Activity(attempt_id), dict[Key, Any]()
    try:
        for effects in packed:
            images |= _unpacked(effects)
        with setting(current, activity):
            rows = [(key[1], image) for key, image in images.items() if key[0] == "row"]
            for start in range(0, len(rows), PAGE):
                _put_rows(bank, dict(rows[start : start + PAGE]))
            if bank.graph:
                kuzu_effects.apply_to_graph(bank.graph, images, bank.client.embed)
    except Exception as error:
        if not (activity.faults or isinstance(error, FaultError)):
            raise
        return activity.sentences() or [str(error)]
    return activity.sentences()


def _unpacked(effects: str) -> dict[Key, Any]:
    record = json.loads(zlib.decompress(base64.b64decode(effects)), object_hook=decode_time)
    if record["format"] > FORMAT:
        raise FaultError("a newer fleetmem recorded them")
    return {tuple(key): image for key, image in record["images"]}


def _put_rows(bank: Bank, images: Mapping[str, Row | None]) -> None:
    collection = bank.collection
    old = collection.get(list(images))
    if gone := [row_id for row_id in old if images[row_id] is None]:
        collection.delete(gone)
    # A store merges fields, and None removes one.
    rows: dict[str, Row] = {
        row_id: dict.fromkeys(old.get(row_id, ())) | row for row_id, row in images.items() if row
    }
    new = {i: row for i, row in rows.items() if i not in old or old[i]["content"] != row["content"]}
    collection.update({row_id: row for row_id, row in rows.items() if row_id not in new})
    if new:
        collection.put(embedded(new, bank.client.embed))
