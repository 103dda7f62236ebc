"""Secrets from a real Vault, read with credentials that may do nothing else."""

import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import hvac
import pytest

from fleetmem.secrets.resolver import SecretMissingError, SecretResolver, VaultUnavailableError
from fleetmem.secrets.vault_access import AppRole, VaultAccess
from tests.support.vault import running_vault
from tests.support.waiting import free_port, wait_until

AWKWARD = " a\\b 'c' \"d\" $e %f #g é "
GATEWAY = "vault:secret/fleet/gateway#key"
POLICY = "".join(
    f'path "{path}/*" {{ capabilities = ["read"] }}\n'
    for path in ("secret/data/fleet", "old/fleet", "team/kv/data/fleet")
)


@pytest.fixture(scope="module", autouse=True)
def _engines(vault):
    admin = vault.client
    admin.sys.enable_secrets_engine("kv", path="old")
    admin.sys.enable_secrets_engine("kv", path="team/kv", options={"version": "2"})
    admin.sys.enable_auth_method("approle")
    admin.sys.create_or_update_policy("reader", POLICY)
    admin.write_data("old/fleet/gateway", data={"key": "from KV 1"})
    vault.put("fleet/gateway", key=AWKWARD, nothing=None, empty="", nested={"a": "b"})

    def nested_mount_is_written():
        try:
            return admin.write_data("team/kv/data/fleet/gateway", data={"data": {"key": "nested"}})
        except hvac.exceptions.InvalidRequest:
            return None

    wait_until(nested_mount_is_written, "the new mount to take writes")


@pytest.fixture(autouse=True)
def _no_ambient_vault(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("VAULT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))


def reader_token(vault, **options):
    return vault.client.auth.token.create(policies=["reader"], **options)["auth"]["client_token"]


@pytest.fixture
def resolver(vault, monkeypatch, tmp_path):
    monkeypatch.setenv("VAULT_ADDR", vault.address)
    monkeypatch.setenv("VAULT_TOKEN", reader_token(vault, no_default_policy=True))
    return SecretResolver(VaultAccess(), tmp_path)


def approle_resolver(vault, folder, **settings):
    roles, name = vault.client.auth.approle, folder.name
    roles.create_or_update_approle(name, token_policies=["reader"], **settings)
    (folder / "role-id").write_text(roles.read_role_id(name)["data"]["role_id"] + "\n")
    (folder / "secret-id").write_text(roles.generate_secret_id(name)["data"]["secret_id"] + "\n")
    access = VaultAccess(vault.address, approle=AppRole("file:role-id", "file:secret-id"))
    return SecretResolver(access, folder)


def tokens_of_role(vault, name):
    tokens = vault.client.auth.token
    found = set()
    for accessor in tokens.list_accessors()["data"]["keys"]:
        try:
            meta = tokens.lookup_accessor(accessor)["data"]["meta"] or {}
        except (hvac.exceptions.Forbidden, hvac.exceptions.InvalidRequest):  # it has just expired
            continue
        if meta.get("role_name") == name:
            found.add(accessor)
    return found


def failure(resolver, reference=GATEWAY, kind=SecretMissingError):
    with pytest.raises(kind) as caught:
        resolver.resolve([reference])
    return str(caught.value)


def test_every_way_to_write_a_path_resolves_byte_for_byte(vault, resolver):
    vault.put("fleet/odd name?", key="odd")
    expected = {
        GATEWAY: AWKWARD,
        "vault:secret/data/fleet/gateway#key": AWKWARD,
        "vault:secret/fleet/odd name?#key": "odd",
        "vault:team/kv/fleet/gateway#key": "nested",
        "vault:old/fleet/gateway#key": "from KV 1",
    }
    assert resolver.resolve(expected) == expected


def test_each_reference_that_fails_is_named_with_its_cause(vault, resolver):
    kv = vault.client.secrets.kv.v2
    vault.put("fleet/deleted", key="gone")
    vault.put("fleet/destroyed", key="gone")
    kv.delete_latest_version_of_secret("fleet/deleted")
    kv.destroy_secret_versions("fleet/destroyed", [1])
    causes = {
        "vault:secret/fleet/gateway#api_key": "its keys are: empty, key, nested, nothing.",
        "vault:secret/fleet/gateway#nothing": "is null",
        "vault:secret/fleet/gateway#empty": "is empty",
        "vault:secret/fleet/gateway#nested": "does not hold text",
        "vault:secret/fleet/deleted#key": "is deleted",
        "vault:secret/fleet/destroyed#key": "is destroyed",
        "vault:secret/fleet/absent#key": "nothing at secret/data/fleet/absent",
        "vault:old/fleet/absent#key": "nothing at old/fleet/absent",
        "vault:secret/private/a#key": "denied secret/data/private/a",
        "vault:secrt/fleet/gateway#key": "denied secrt/fleet/gateway",
    }
    with pytest.raises(SecretMissingError) as caught:
        resolver.resolve([GATEWAY, *causes])
    assert list(caught.value.reasons) == list(causes)
    for reference, cause in causes.items():
        assert cause in caught.value.reasons[reference]
    assert AWKWARD not in str(caught.value)


def test_a_rotated_secret_is_seen_at_once(vault, resolver):
    for value in ("old", "new"):
        vault.put("fleet/rotated", key=value)
        assert list(resolver.resolve(["vault:secret/fleet/rotated#key"]).values()) == [value]


def test_a_token_is_stripped_and_is_in_no_message(vault, resolver, monkeypatch):
    token = reader_token(vault)
    monkeypatch.setenv("VAULT_TOKEN", f"{token}\n")
    assert resolver.resolve([GATEWAY]) == {GATEWAY: AWKWARD}
    monkeypatch.setenv("VAULT_TOKEN", f"{token}\nmore")
    assert token not in failure(resolver)
    monkeypatch.setenv("VAULT_TOKEN", token)
    vault.client.auth.token.revoke(token)
    assert "wrong or has expired" in failure(resolver)
    assert token not in failure(resolver)


def test_the_token_file_is_read_anew_each_time(vault, tmp_path):
    resolver = SecretResolver(VaultAccess(vault.address), tmp_path)
    assert "there is no Vault token" in failure(resolver)
    for _ in range(2):
        token = reader_token(vault)
        (tmp_path / ".vault-token").write_text(f"{token}\n")
        assert resolver.resolve([GATEWAY]) == {GATEWAY: AWKWARD}
        vault.client.auth.token.revoke(token)


def test_a_token_in_use_is_renewed(vault, resolver, monkeypatch):
    token = reader_token(vault, ttl="1h")
    monkeypatch.setenv("VAULT_TOKEN", token)
    for _ in range(2):
        resolver.resolve([GATEWAY])
    assert "last_renewal" in vault.client.auth.token.lookup(token)["data"]


def test_approle_logs_in_again_when_the_token_reaches_its_maximum_lifetime(vault, tmp_path):
    resolver = approle_resolver(vault, tmp_path, token_ttl="3s", token_max_ttl="3s")
    assert resolver.resolve([GATEWAY]) == {GATEWAY: AWKWARD}
    wait_until(lambda: not tokens_of_role(vault, tmp_path.name), "the token to expire")
    assert resolver.resolve([GATEWAY]) == {GATEWAY: AWKWARD}


@pytest.mark.parametrize("bare", [False, True], ids=["default policy", "no default policy"])
def test_many_hosts_and_denied_paths_share_one_login(vault, tmp_path, bare):
    resolver = approle_resolver(vault, tmp_path)
    vault.client.write_data(f"auth/approle/role/{tmp_path.name}", data={"token_no_default_policy": bare})
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(resolver.resolve, [[GATEWAY]] * 16)) == [{GATEWAY: AWKWARD}] * 16
    assert "denied" in failure(resolver, "vault:secret/private/a#key")
    assert len(tokens_of_role(vault, tmp_path.name)) == 1


def test_a_wrong_secret_id_is_tried_once_so_the_role_is_not_locked(vault, tmp_path):
    resolver = approle_resolver(vault, tmp_path)
    right = (tmp_path / "secret-id").read_text()
    (tmp_path / "secret-id").write_text("hunter2")
    with ThreadPoolExecutor(8) as pool:
        (message,) = set(pool.map(failure, [resolver] * 16))
    assert "refused the AppRole login" in message
    assert "hunter2" not in message
    (tmp_path / "secret-id").write_text(right)
    assert resolver.resolve([GATEWAY]) == {GATEWAY: AWKWARD}


def test_a_sealed_vault_is_not_a_missing_secret_nor_a_refused_login(vault, tmp_path):
    resolver = approle_resolver(vault, tmp_path)
    vault.seal()
    try:
        assert "is sealed" in failure(resolver, kind=VaultUnavailableError)
        with pytest.raises(SecretMissingError, match=r"(?s)file:absent.*is sealed"):
            resolver.resolve([GATEWAY, "file:absent"])
    finally:
        vault.unseal()

    def resolves():
        try:
            return resolver.resolve([GATEWAY])
        except VaultUnavailableError:
            return None

    assert wait_until(resolves, "Vault to serve again") == {GATEWAY: AWKWARD}


def test_a_vault_that_is_not_running_is_unavailable(resolver, monkeypatch):
    monkeypatch.setenv("VAULT_ADDR", f"http://127.0.0.1:{free_port()}")
    assert "cannot be reached" in failure(resolver, kind=VaultUnavailableError)


@pytest.fixture
def silent_server(monkeypatch):
    """Takes connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setenv("VAULT_ADDR", f"http://127.0.0.1:{server.getsockname()[1]}")
        monkeypatch.setenv("VAULT_TOKEN", "any")
        monkeypatch.setenv("VAULT_CLIENT_TIMEOUT", "300ms")
        server.setblocking(False)
        yield server


def test_a_hung_vault_is_waited_for_once_and_asked_again_later(silent_server, tmp_path, monkeypatch):
    resolver = SecretResolver(None, tmp_path)
    for _ in range(5):
        assert "did not answer" in failure(resolver, kind=VaultUnavailableError)
    silent_server.accept()[0].close()
    with pytest.raises(BlockingIOError):
        silent_server.accept()

    clock = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: clock() + 30)
    failure(resolver, kind=VaultUnavailableError)
    silent_server.accept()[0].close()


@pytest.mark.parametrize(("given", "sent"), [("team-a", b"team-a"), (None, b"ambient")])
def test_the_namespace_is_sent_as_a_header(silent_server, tmp_path, monkeypatch, given, sent):
    # Only Vault Enterprise has namespaces; this server would ignore the header.
    monkeypatch.setenv("VAULT_NAMESPACE", "ambient")
    failure(SecretResolver(VaultAccess(namespace=given), tmp_path), kind=VaultUnavailableError)
    with silent_server.accept()[0] as connection:
        assert b"X-Vault-Namespace: " + sent + b"\r\n" in connection.recv(65536)


@pytest.mark.filterwarnings("ignore:Unverified HTTPS request")
def test_tls_is_checked_against_the_ca_file(tmp_path, monkeypatch):
    with running_vault(tmp_path, tls=True) as vault:
        vault.put("fleet/gateway", key="over TLS")
        monkeypatch.setenv("TOKEN", vault.token)

        def resolver(address=vault.address, **more):
            return SecretResolver(VaultAccess(address, token="env:TOKEN", **more), tmp_path)

        assert resolver(ca_file=vault.ca_file).resolve([GATEWAY]) == {GATEWAY: "over TLS"}
        assert "failed the TLS check" in failure(resolver(), kind=VaultUnavailableError)
        assert "cannot be read" in failure(resolver(ca_file=tmp_path / "absent.pem"))
        assert "https://" in failure(resolver(f"http://127.0.0.1:{vault.port}"), kind=VaultUnavailableError)
        for name, value in (("VAULT_CACERT", str(vault.ca_file)), ("VAULT_SKIP_VERIFY", "true")):
            with monkeypatch.context() as variables:
                variables.setenv(name, value)
                assert resolver().resolve([GATEWAY]) == {GATEWAY: "over TLS"}
