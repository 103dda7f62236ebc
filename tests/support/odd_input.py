"""Values that break careless code, and YAML that expands without bound."""

import json
import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

NAME = "a b'c\"d%n$x\\y#?[*]é猫;&"
# As JSON text, since Python would not write some of them.
SCALARS = [
    *("null", "true", "0", "-1", "1.5", "1e30", "1e999", "NaN", "-Infinity", str(2**70), "9" * 5000),
    *('""', '" "', '"5"', '"user"', '"\\ud83d"', '"a\\u0000"', json.dumps(NAME), "[]", "{}", '[""]'),
    *('"0001-01-01T00:00:00Z"', '"9999-12-31T23:59:59-12:00"', '"2999-01-01"', '"2026-01-01"'),
    "[" * 300 + "]" * 300,
]
_MANY = "".join(f"x-{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
# Each defines the anchor `big`.
UNBOUNDED_YAML = {
    "aliases that multiply": f"x-0: &a0 [a]\n{_MANY}x-big: &big [*a12]\n",
    "merges that multiply": "x-0: &a0 {a: b}\n"
    + _MANY.replace("[", "{<<: [").replace("]", "]}")
    + "x-big: &big {<<: *a12}\n",
    "a long text many times": f"x-0: &a {'y' * 10_000}\nx-1: &b [{'*a, ' * 99}]\nx-big: &big [{'*b, ' * 99}]\n",
    "a mapping in itself": "x-big: &big {a: *big}\n",
    "a merge of itself": "x-big: &big {<<: *big}\n",
    "deep nesting": f"x-big: &big\n {'- ' * 200}a\n",
    "deep nesting by aliases": "x-0: &a0 [a]\n"
    + "".join(f"x-{n + 1}: &a{n + 1} [[[[*a{n}]]]]\n" for n in range(30))
    + "x-big: &big [*a30]\n",
}


def fuzz(cases):
    """Settings for a seeded property test. FUZZ_FACTOR multiplies its cases."""
    return settings(
        max_examples=cases * int(os.environ.get("FUZZ_FACTOR", "1")),
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


def json_with(base, changes):
    """The object as JSON text. The values of `changes` are JSON text already."""
    members = {key: json.dumps(value) for key, value in base.items()} | changes
    return "{" + ", ".join(f'"{key}": {value}' for key, value in members.items()) + "}"


def changes_to(keys):
    """For `json_with`: a few of these keys, each with an odd value, or with one in a list or an object."""
    key, scalar = st.sampled_from(keys.split()), st.sampled_from(SCALARS)
    in_object = st.builds('{{"{}": {}}}'.format, key, scalar)
    value = scalar | in_object | (scalar | in_object).map("[{}]".format)
    return st.dictionaries(key, value, min_size=1, max_size=3)


def edits_to(content, pieces):
    """The bytes, with up to three stretches replaced."""

    def edited(edits):
        result = content
        for at, length, piece in edits:
            result = result[:at] + piece + result[at + length :]
        return result

    edit = st.tuples(st.integers(0, len(content)), st.integers(0, 8), st.sampled_from(pieces))
    return st.lists(edit, min_size=1, max_size=3).map(edited)
