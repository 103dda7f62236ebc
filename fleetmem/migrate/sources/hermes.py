"""Hermes's built-in memory: MEMORY.md and USER.md, whose entries have no dates."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from fleetmem.errors import BadInputError
from fleetmem.migrate.sources.files import open_text
from fleetmem.migrate.sources.rows import Fields, Reading, Row, read_row


def files_in(folder: Path) -> list[Path]:
    """Of a profile's home, or of its `memories` folder."""
    places = (place / name for place in (folder / "memories", folder) for name in ("MEMORY.md", "USER.md"))
    if not (found := [path for path in places if path.is_file()]):
        raise BadInputError(f"{folder} holds no MEMORY.md or USER.md, and no `memories` folder with one.")
    return found


def read(path: Path, reading: Reading) -> Iterator[Row]:
    with open_text(path) as text:
        for separator, group in groupby(enumerate(text, start=1), key=lambda line: line[1].strip() == "§"):
            lines = list(group)
            if not separator and (entry := "".join(line for _, line in lines).strip()):
                yield read_row(f"{path.name}:{lines[0][0]}", {"entry": entry}, reading, _entry)


def _entry(place: str, fields: Fields) -> Row:
    return Row(place=place, content=fields.content("entry"))
