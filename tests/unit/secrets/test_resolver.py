import pytest

from fleetmem.secrets.reference import Reference, Source, parse_reference
from fleetmem.secrets.resolver import SecretMissingError, SecretResolver

AWKWARD = " a\\b 'c' \"d\" $e %f #g "


@pytest.fixture
def resolver(tmp_path):
    return SecretResolver(None, tmp_path)


def test_variables_and_files_arrive_byte_for_byte(resolver, tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", AWKWARD)
    (tmp_path / "key").write_text(AWKWARD)
    assert resolver.resolve(["env:KEY", "file:key"]) == {"env:KEY": AWKWARD, "file:key": AWKWARD}


@pytest.mark.parametrize(
    ("content", "value"), [(b"k\n", "k"), (b"k\n\n", "k\n"), (b"\xef\xbb\xbfk\r\n", "k"), (b"k \n", "k ")]
)
def test_a_file_loses_one_line_end(resolver, tmp_path, content, value):
    (tmp_path / "key").write_bytes(content)
    assert resolver.resolve(["file:key"]) == {"file:key": value}


def test_a_rewritten_file_is_seen(resolver, tmp_path):
    for value in ("old", "new"):
        (tmp_path / "key").write_text(value)
        assert resolver.resolve(["file:key"]) == {"file:key": value}


def test_every_bad_reference_is_named(resolver, tmp_path, monkeypatch):
    monkeypatch.delenv("UNSET", raising=False)
    monkeypatch.delenv("VAULT_ADDR", raising=False)
    monkeypatch.setenv("GOOD", "hunter2")
    (tmp_path / "empty").write_text("\n")
    (tmp_path / "binary").write_bytes(b"\xff\xfe")
    bad = ["env:UNSET", "file:absent", "file:empty", "file:binary", "file:.", "vault:secret/a#b"]
    with pytest.raises(SecretMissingError) as caught:
        resolver.resolve(["env:GOOD", *bad])
    assert list(caught.value.reasons) == bad
    assert "cannot read vault:secret/a#b: Vault has no address" in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_a_literal_is_refused_without_being_repeated(resolver):
    with pytest.raises(SecretMissingError) as caught:
        resolver.resolve(["hunter2"])
    assert "hunter2" not in str(caught.value)


def test_what_is_not_the_controllers_to_read_is_left_out(resolver):
    assert resolver.resolve(["none", "host-file:/etc/key"]) == {}


def test_a_vault_reference_has_a_path_and_a_key():
    assert parse_reference("vault:/team/kv/a#b") == Reference(Source.VAULT, "team/kv/a", "b")


@pytest.mark.parametrize(
    "text",
    ["vault:secret/a", "vault:secret#a", "vault:secret/../a#b", "env:$A", "env: A", "file:", "host-file:a"],
)
def test_a_malformed_reference_is_refused_with_its_form(text):
    with pytest.raises(ValueError, match=r"Write|Start it"):
        parse_reference(text)


def test_a_file_that_powershell_wrote_holds_the_same_secret(resolver, tmp_path):
    (tmp_path / "key").write_bytes("clé\r\n".encode("utf-16"))
    assert resolver.resolve(["file:key"]) == {"file:key": "clé"}
