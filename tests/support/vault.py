"""A real Vault on loopback, with KV version 2 at `secret/`."""

import secrets
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.tools import program
from tests.support.waiting import free_port, wait_until


class Vault:
    def __init__(self, folder, tls=False):
        self.folder = folder
        self.port = free_port()
        self.address = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.token = f"root-{secrets.token_hex(12)}"
        self.ca_file = folder / "vault-ca.pem" if tls else None
        self._unseal_key = None
        self._process = None

    @property
    def env(self):
        return {"VAULT_ADDR": self.address, "VAULT_TOKEN": self.token}

    @property
    def client(self):
        """hvac, as root."""
        import hvac

        return hvac.Client(self.address, self.token, verify=str(self.ca_file) if self.ca_file else True)

    def put(self, path, /, **values):
        """Write a secret. `secret/fleet/gateway` and `fleet/gateway` are the same path."""
        self.client.secrets.kv.v2.create_or_update_secret(path.removeprefix("secret/"), values)

    def seal(self):
        self.client.sys.seal()

    def unseal(self):
        self.client.sys.submit_unseal_key(self._unseal_key)

    def start(self):
        """Dev mode keeps everything in memory: a Vault that is started again is empty."""
        mode = ["-dev-tls", f"-dev-tls-cert-dir={self.folder}"] if self.ca_file else ["-dev"]
        log = self.folder / "vault.log"
        with log.open("w") as output:
            self._process = subprocess.Popen(
                [program("vault"), "server", *mode, "-dev-no-store-token"],
                env={
                    "HOME": str(self.folder),
                    "VAULT_DEV_ROOT_TOKEN_ID": self.token,
                    "VAULT_DEV_LISTEN_ADDRESS": f"127.0.0.1:{self.port}",
                },
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
            )

        def banner():
            text = log.read_text()
            assert self._process.poll() is None, f"Vault ended:\n{text}"
            return text if "Root Token: " in text else None

        self._unseal_key = wait_until(banner, "Vault to start").split("Unseal Key: ")[1].split()[0]
        log.unlink()  # it holds the token, and tests search their folders for secrets
        wait_until(self._takes_writes, "Vault's KV mount")

    def stop(self):
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def _takes_writes(self):
        from hvac.exceptions import InvalidRequest

        try:
            self.put("ready", ready="yes")
        except InvalidRequest:  # a new KV 2 mount refuses requests while it sets itself up
            return False
        return True


@contextmanager
def running_vault(folder, tls=False):
    server = Vault(folder, tls)
    try:
        server.start()
        yield server
    finally:
        server.stop()


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    with running_vault(tmp_path_factory.mktemp("vault")) as server:
        yield server
