"""Odd values either stay the text that they are, or are refused with their line and key."""

import json

import pytest
from hypothesis import given

from fleetmem.inventory.problems import InvalidFilesError
from tests.support.odd_input import UNBOUNDED_YAML, edits_to, fuzz
from tests.unit.inventory.conftest import FLEET

RICH = FLEET + (
    "  b: {groups: [a], root: /b, sidecar: {env: {A: b}}}\nagents:\n  a: {host: b, profile: p}\n"
    "notify: [env:A]\nprofiles:\n  p: &p\n    config: {a: [1, 'b']}\n  q: {<<: *p}\n"
)
PIECES = [
    piece.encode()
    for piece in (
        *"{}[]:,-#&*!|>'\"%@?~\t\n \0猫",
        "null",
        "<<: ",
        "[]",
        "{}",
        ": ",
        "\n  ",
        '"\\ud83d"',
        "*p",
    )
]


def config(files, text):
    return files.load(f"profiles:\n  p:\n    config:\n      k: {text}\n").profiles["p"].config["k"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("|\t# a script\n        a\t# b\n        c:\td", "a\t# b\nc:\td"),
        ('"a\t#b"\t# c', "a\t#b"),
        ("你好\u3000世界", "你好\u3000世界"),
        ("10\u00a0km", "10\u00a0km"),
        (json.dumps("😀"), "😀"),
    ],
)
def test_text_stays_as_it_was_typed(files, typed, meant):
    assert config(files, typed) == meant


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ('profiles: {p: {config: {k: "\\ud83d"}}}', "profiles.p.config.k: has an escape"),
        ('profiles: {p: {config: {"\\ud83d": k}}}', "profiles.p.config: has an escape"),
        ('profiles: {p: {mcp_servers: {m: {command: a, args: ["\\0"]}}}}', "args[0]: has an escape"),
        ("profiles: {p: {memory_char_limit: 2.000}}", 'memory_char_limit: "2.000" could be 2 or 2000'),
        ("  b: {ssh: b, root: '/a:b'}", "hosts.b.root: Python makes no environment"),
        (f"  b: {{data_dir: /{'猫' * 86}}}", "hosts.b.data_dir: a name in this path is too long"),
        ("vault: {address: 'https://vault..example'}", "vault.address: not an HTTP URL"),
        ("vault: {address: 'https://vault.example\\v1'}", "vault.address: not an HTTP URL"),
    ],
    ids=range(8),
)
def test_a_value_that_could_not_work_is_refused_where_it_stands(files, more, expected):
    problem = files.problem(more)
    assert problem.startswith("inventory.yaml:13: ") and expected in problem


def test_what_only_looks_like_those_is_taken(files):
    host = files.load(
        "  b: {root: '/a:b', python: /p, port: 19000.0, sidecar: {llm: {price: {input: 1.000, output: 2}}}}"
    ).hosts["b"]
    assert (host.root, host.port, host.spec.sidecar.llm.price.input) == ("/a:b", 19000, 1.0)


@pytest.mark.parametrize("text", UNBOUNDED_YAML.values(), ids=UNBOUNDED_YAML)
def test_yaml_that_expands_without_bound_is_refused(files, text):
    assert "expands without bound" in files.problem(f"{text}profiles: {{p: {{config: {{k: *big}}}}}}")


@fuzz(30)
@given(edits_to(RICH.encode(), PIECES))
def test_an_edited_inventory_loads_or_is_refused_with_a_line(files, content):
    try:
        assert files.load_bytes(content).hosts
    except InvalidFilesError as error:
        assert all(problem.line for problem in error.problems) and str(error).encode()


def test_a_host_added_beside_one_that_holds_all_the_settings_is_told_so_once(files):
    head, _, settings = FLEET.partition("hosts:")[0].partition("sidecar:")
    own = settings.replace("\n", "\n    ")
    with pytest.raises(InvalidFilesError) as caught:
        files.load_bytes(f"{head}hosts:\n  atlas:\n    sidecar:{own}\n  borea: {{ssh: b}}\n".encode())
    [problem] = caught.value.problems
    assert problem.key == "hosts.borea" and "move that of atlas to the top level" in problem.message
