"""Secrets from a real Vault, read with credentials that may do nothing else."""

import json
import os
import socket
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import hvac
import pytest

from fleetmem.secrets.resolver import SecretMissingError, SecretResolver, VaultUnavailableError
from fleetmem.secrets.vault_access import AppRole, VaultAccess
from tests.support.tools import apt_program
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
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)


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


def test_a_token_is_renewed_even_by_a_command_that_reads_one_secret(vault, resolver, monkeypatch):
    token = reader_token(vault, ttl="1h")
    monkeypatch.setenv("VAULT_TOKEN", token)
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


def test_commands_run_one_after_another_do_not_lock_the_role_either(vault, tmp_path):
    approle_resolver(vault, tmp_path)
    access = VaultAccess(vault.address, approle=AppRole("file:role-id", "file:secret-id"))
    right = (tmp_path / "secret-id").read_text()
    (tmp_path / "secret-id").write_text("hunter2")
    for _ in range(8):
        assert "refused the AppRole login" in failure(SecretResolver(access, tmp_path))
    (tmp_path / "secret-id").write_text(right)
    assert SecretResolver(access, tmp_path).resolve([GATEWAY]) == {GATEWAY: AWKWARD}


@pytest.mark.parametrize("has_cache", [True, False])
def test_a_login_that_was_refused_is_tried_again_once_vault_has_forgotten_it(
    vault, tmp_path, monkeypatch, has_cache
):
    if not has_cache:
        (tmp_path / ".cache").write_text("in the way")
    resolver, role = approle_resolver(vault, tmp_path), f"auth/approle/role/{tmp_path.name}"
    vault.client.write_data(role, data={"secret_id_bound_cidrs": "192.0.2.0/24"})
    assert "refused the AppRole login" in failure(resolver)
    vault.client.write_data(role, data={"secret_id_bound_cidrs": "127.0.0.0/8"})
    assert "refused the AppRole login" in failure(resolver)
    clock = time.time
    monkeypatch.setattr(time, "time", lambda: clock() + 17 * 60)
    assert resolver.resolve([GATEWAY]) == {GATEWAY: AWKWARD}


def test_a_batch_token_is_replaced_when_it_expires(vault, tmp_path):
    resolver = approle_resolver(vault, tmp_path)
    settings = {"token_type": "batch", "token_ttl": "3s"}
    vault.client.write_data(f"auth/approle/role/{tmp_path.name}", data=settings)
    assert resolver.resolve([GATEWAY]) == {GATEWAY: AWKWARD}
    younger = hvac.Client(vault.address, reader_token(vault, ttl="4s"))
    wait_until(lambda: not younger.is_authenticated(), "the token to expire")
    assert resolver.resolve([GATEWAY]) == {GATEWAY: AWKWARD}


@contextmanager
def doorman(answer, tls=None):
    """Stands where a standby or a proxy would. `answer(path)` is a status and a Location, or a body."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            seen.append(self.headers["X-Vault-Token"])
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, said = answer(self.path)
            body = json.dumps(said).encode()
            self.send_response_only(status)
            self.send_header("Location", str(said))
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = respond

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.address = seen, f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.mark.parametrize("status", [412, 429, 502])
def test_a_standby_that_lags_is_asked_again_and_followed_to_the_leader(vault, resolver, monkeypatch, status):
    lagging = [(status, {})]
    with doorman(lambda path: lagging.pop() if lagging else (307, vault.address + path)) as standby:
        monkeypatch.setenv("VAULT_ADDR", standby.address)
        assert resolver.resolve([GATEWAY]) == {GATEWAY: AWKWARD}


def test_the_token_does_not_follow_a_redirect_out_of_tls(tmp_path, monkeypatch):
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=vault -addext subjectAltName=IP:127.0.0.1"
    files = ["-keyout", tmp_path / "key.pem", "-out", tmp_path / "cert.pem"]
    subprocess.run([apt_program("openssl", "openssl"), *request.split(), *files], check=True)
    monkeypatch.setenv("VAULT_TOKEN", "hunter2")
    with doorman(lambda _: (404, {})) as plain:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
        with doorman(lambda path: (307, plain.address + path), tls) as standby:
            resolver = SecretResolver(VaultAccess(standby.address, ca_file=tmp_path / "cert.pem"), tmp_path)
            assert "api_addr" in failure(resolver, kind=VaultUnavailableError)
    assert (standby.seen, plain.seen) == (["hunter2"], [])


def test_a_vault_on_this_machine_is_not_asked_through_a_proxy(resolver, monkeypatch):
    with doorman(lambda _: (404, {})) as proxy:
        monkeypatch.setenv("http_proxy", proxy.address)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        assert (resolver.resolve([GATEWAY]), proxy.seen) == ({GATEWAY: AWKWARD}, [])


@pytest.mark.parametrize("reply", [{"auth": None, "wrap_info": {}}, {"auth": {"client_token": ""}}])
def test_a_login_that_is_wrapped_or_wants_a_second_factor_is_named(tmp_path, monkeypatch, reply):
    monkeypatch.setenv("ID", "any")
    with doorman(lambda _: (200, reply)) as server:
        access = VaultAccess(server.address, approle=AppRole("env:ID", "env:ID"))
        assert "gave no token" in failure(SecretResolver(access, tmp_path))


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
