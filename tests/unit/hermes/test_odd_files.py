"""A profile's files and secrets, whatever they hold."""

import contextlib

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from fleetmem.hermes.formats import UnusableFileError, edited, parse
from fleetmem.hermes.spec import CONFIG, ENV, HONCHO
from fleetmem.host.audit.profiles import find_profiles
from fleetmem.host.hermes import keys
from fleetmem.node.keyring import Keyring
from tests.support.odd_input import NAME, UNBOUNDED_YAML, edits_to, fuzz

SETTINGS = b"# mine\nmodel: &m\n  default: big\nmemory:\n  provider: none\nlist: [1, 2]\nother: *m\n"
PIECES = [piece.encode() for piece in (*"{}[]:,-#&*!|>'\"%?\t\n ", "<<: ", "!!bool ", "!!int ", "!!set ")]


@pytest.mark.parametrize("text", UNBOUNDED_YAML.values(), ids=UNBOUNDED_YAML)
def test_a_config_that_expands_without_bound_is_refused(text):
    with pytest.raises(UnusableFileError, match=r"line \d+ expands without bound"):
        parse(CONFIG, text)


@fuzz(30)
@given(edits_to(SETTINGS, PIECES))
@example(b"a: !!bool x")
@example(b"a: !!timestamp x")
@example(b'a: !!int ""')
def test_a_config_is_edited_or_called_unusable(content):
    with contextlib.suppress(UnusableFileError):
        assert parse(CONFIG, edited(CONFIG, content.decode(), {("memory", "x"): 1}))["memory"]["x"] == 1


@fuzz(30)
@given(st.text([*NAME, *"-\n`~:=0"], max_size=6))
def test_a_value_is_read_back_as_it_was_written(value):
    for file in (ENV, CONFIG, HONCHO):
        assert parse(file, edited(file, "", {("A",): value, ("B",): NAME})) == {"A": value, "B": NAME}


@pytest.mark.parametrize(
    ("content", "secret"),
    [
        (b"\xef\xbb\xbfkey\r\n", "key"),
        (b" \n", None),
        ("key".encode("utf-16"), "key"),
        (b"key\0more", None),
        (b"\xff", None),
    ],
)
def test_a_host_file_is_read_as_a_file_on_the_controller_is(tmp_path, content, secret):
    (file := tmp_path / NAME).write_bytes(content)
    assert Keyring(None).get(f"host-file:{file}") == secret
    assert bool(keys.compare(str(tmp_path), {}, {"A": str(file)})["unreadable"]) == (secret is None)


@pytest.mark.parametrize(
    "config",
    [
        "memory:\n  fallback:\n    provider: other\n  provider: hy-memory\n",
        "memory:\n  provider: &p hy-memory\n  memory_char_limit: " + "9" * 5000,
        "".join(UNBOUNDED_YAML.values()) + "memory: {provider: hy-memory}\n",
    ],
    ids=["a key of the same name further in", "an anchor", "aliases, which it never expands"],
)
def test_an_audit_finds_the_provider(tmp_path, config):
    (tmp_path / ".hermes").mkdir()
    (tmp_path / ".hermes/config.yaml").write_text(config)
    assert find_profiles({tmp_path})[0]["provider"] == "hy-memory"
