"""What a bank's files show, read without opening its stores."""

import json
from typing import Any

from fleetmem.host import chroma
from fleetmem.host.layout import BankFiles

LABEL_FORMAT = 1


def facts(data_dir: str) -> dict[str, Any]:
    census, file = chroma.census(data_dir), BankFiles(data_dir).label
    if not file.exists():
        return census
    try:
        label = json.loads(file.read_text())
        if label["format"] == LABEL_FORMAT:
            return census | {key: label[key] for key in ("version", "embedder_model", "has_graph")}
        return census | {"error": f"{file} is from a newer fleetmem"}
    except (ValueError, KeyError, TypeError):
        return census | {"error": f"{file} is damaged"}
