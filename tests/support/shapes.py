"""Holds JSON to the shape that was recorded for it. Keys may be added; none may go, or change its type."""

import json
import os
from collections import defaultdict
from pathlib import Path

RELEASED = sorted((Path(__file__).parents[1] / "released").glob("**/shapes.json"))
FILE = Path(__file__).parents[1] / "newer_shapes.json"
HOW_TO_RECORD = (
    'In a test that runs it, call keeps_shape("COMMAND", output) from tests.support.shapes, or use '
    '"COMMAND: case" for a further case. Run that test once with RECORD_SHAPES=1, and commit '
    "tests/newer_shapes.json."
)
_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "integer", float: "number"}


def recorded_shapes():
    shapes = defaultdict(dict)
    for file in (FILE, *RELEASED):
        for name, shape in json.loads(file.read_text()).items():
            shapes[name] |= shape
    return dict(shapes)


def shape_of(value):
    """The types that each path holds, as in {".hosts[].queued": "integer null"}."""
    types = defaultdict(set)

    def walk(path, held):
        types[path].add(_TYPES.get(type(held), "null"))
        if isinstance(held, dict):
            for key, inner in held.items():
                walk(f"{path}.{key}", inner)
        elif isinstance(held, list):
            for inner in held:
                walk(f"{path}[]", inner)

    walk("", value)
    return {path: " ".join(sorted(found)) for path, found in sorted(types.items()) if path}


def breaks(recorded, shape):
    """What was only ever seen as null may come to hold anything, and a number may be whole."""
    for path, types in recorded.items():
        allowed = set(types.replace("number", "number integer").split())
        if path not in shape:
            yield f"{path} is gone"
        elif types != "null" and not set(shape[path].split()) <= allowed:
            yield f"{path} was {types}, and is {shape[path]}"


def keeps_shape(name, value):
    """Recording only ever adds, so it cannot hide a break."""
    shapes, shape, recording = recorded_shapes(), shape_of(value), os.environ.get("RECORD_SHAPES")
    assert name in shapes or recording, f"`{name}` has no recorded shape. {HOW_TO_RECORD}"
    broken = list(breaks(shapes.get(name, {}), shape))
    assert not broken, f"`{name}` breaks what users' scripts read: {'; '.join(broken)}"
    if recording:
        newer = json.loads(FILE.read_text()) | {name: shape | shapes.get(name, {})}
        FILE.write_text(json.dumps(newer, indent=1, sort_keys=True) + "\n")
    return value
