"""A private CA that the machine trusts is trusted for Vault, notifiers and heartbeats too."""

import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from requests import certs
from urllib3.util import ssl_

from fleetmem.alerts import notifiers
from fleetmem.alerts.messages import Message, Priority
from fleetmem.errors import FleetmemError
from fleetmem.secrets.resolver import SecretResolver
from fleetmem.secrets.vault_access import VaultAccess
from tests.support.vault import running_vault

REFERENCE = "vault:secret/fleet/gateway#key"


class Accepts(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.end_headers()


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    with running_vault(tmp_path_factory.mktemp("tls"), tls=True) as server:
        server.put("fleet/gateway", key="over TLS")
        yield server


@pytest.fixture(scope="module")
def receiver(vault):
    """The address of a server with a certificate from Vault's own CA."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(vault.folder / "vault-cert.pem", vault.folder / "vault-key.pem")
    with HTTPServer(("127.0.0.1", 0), Accepts) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(autouse=True)
def _as_under_the_service(monkeypatch, vault):
    monkeypatch.setattr(ssl_, "SSLContext", ssl.SSLContext)  # as in a process that has just started
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "VAULT_ADDR", "VAULT_TOKEN", "VAULT_CACERT"):
        monkeypatch.delenv(name, raising=False)
    for name, value in {"BAO_ADDR": vault.address, "BAO_TOKEN": vault.token, "no_proxy": "127.0.0.1"}.items():
        monkeypatch.setenv(name, value)


def read_secret(_):
    assert SecretResolver(VaultAccess(), None).resolve([REFERENCE]) == {REFERENCE: "over TLS"}


def notify(address):
    message = Message(title="Test", body="A test.", priority=Priority.NORMAL, written_at=0)
    notifiers.send(f"jsons://{address}/", message, 0)


def beat(address):
    notifiers.request("POST", f"https://{address}/")


@pytest.mark.parametrize("use", [read_secret, notify, beat])
def test_a_ca_is_trusted_once_ssl_cert_file_names_it(use, receiver, vault, monkeypatch):
    with pytest.raises(FleetmemError):
        use(receiver)

    monkeypatch.setenv("SSL_CERT_FILE", str(vault.ca_file))

    use(receiver)


def test_a_vault_with_a_ca_of_its_own_trusts_no_other(vault, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(vault.ca_file))
    monkeypatch.setenv("BAO_CACERT", certs.where())

    with pytest.raises(FleetmemError, match="failed the TLS check"):
        read_secret(None)
