"""Light hosts: a real sshd on a loopback port for each, with its own HOME, this user, and no systemd."""

import contextlib
import getpass
import os
import subprocess
from pathlib import Path

import psutil
import pytest

from tests.support.tools import apt_program
from tests.support.waiting import free_port, is_listening, wait_until


class SshClient:
    """A user's side of SSH in one folder: a key, known hosts, and the config for FLEETMEM_SSH_CONFIG."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.key, self.host_key = self.folder / "key", self.folder / "host_key"
        self.config, self.known_hosts = self.folder / "config", self.folder / "known_hosts"
        keygen = apt_program("ssh-keygen", "openssh-client")
        for key in (self.key, self.host_key):
            subprocess.run([keygen, "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
        self.known_hosts.write_text(f"* {self.host_key.with_suffix('.pub').read_text()}")
        self.config.write_text(
            f"IdentityFile {self.key}\nIdentitiesOnly yes\nIdentityAgent none\n"
            f"UserKnownHostsFile {self.known_hosts}\n"
            "HostName 127.0.0.1\n"  # Whatever the name, no test leaves this machine.
            "KexAlgorithms curve25519-sha256\n"  # The default takes several times the CPU.
        )

    @property
    def env(self):
        return {"FLEETMEM_SSH_CONFIG": str(self.config)}

    def add_host(self, name, port, user):
        with self.config.open("a") as config:
            config.write(f"Host {name}\n  Port {port}\n  User {user}\n")


class LightHost:
    """`name` is its SSH target. Logins start in this user's real home, but `~` and $HOME are `home`."""

    def __init__(self, client, name, options=(), path="/usr/bin:/bin", variables=""):
        self.name, self.port = name, free_port()
        self.home = client.folder / name
        self.home.mkdir()
        self.log = client.folder / f"{name}.log"
        self.process = None
        self._config = client.folder / f"{name}.sshd_config"
        settings = [
            *options,
            f"ListenAddress 127.0.0.1:{self.port}",
            f"HostKey {client.host_key}",
            f"AuthorizedKeysFile {client.key}.pub",
            f"SetEnv HOME={self.home} PATH={path} {variables}",
            f"Subsystem sftp internal-sftp -d {self.home}",
            "PidFile none",
            "StrictModes no",
            "PermitUserRC no",
            "PasswordAuthentication no",
            "KbdInteractiveAuthentication no",
        ]
        self._config.write_text("\n".join(settings) + "\n")
        client.add_host(name, self.port, getpass.getuser())

    def start(self):
        sshd = apt_program("sshd", "openssh-server")
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
        self.process = subprocess.Popen(
            [sshd, "-D", "-f", self._config, "-E", self.log], stdin=subprocess.DEVNULL
        )
        wait_until(self._listens, f"the sshd of {self.name} to listen")
        return self

    def stop(self):
        """End sshd and its open connections, and with them the client's shared ones. Daemons live on."""
        if self.process.poll() is not None:
            return
        connections = psutil.Process(self.process.pid).children(recursive=True)
        self.process.kill()
        self.process.wait()
        for process in connections:
            with contextlib.suppress(psutil.NoSuchProcess):
                if process.name().startswith("sshd"):
                    process.kill()

    def _listens(self):
        assert self.process.poll() is None, self.log.read_text()
        return is_listening(self.port)


@contextlib.contextmanager
def light_hosts(client, count):
    """Running hosts h1 to hN, for use outside pytest."""
    with contextlib.ExitStack() as running:
        hosts = []
        for number in range(1, count + 1):
            hosts.append(LightHost(client, f"h{number}").start())
            running.callback(hosts[-1].stop)
        yield hosts


@pytest.fixture
def ssh_client(tmp_path, monkeypatch):
    """The SSH config that fleetmem uses in this test, in this process and in its children."""
    client = SshClient(tmp_path / "ssh")
    monkeypatch.setenv("FLEETMEM_SSH_CONFIG", str(client.config))
    return client


@pytest.fixture
def ssh_host(ssh_client):
    """`ssh_host()` starts one more light host: h1, h2 and so on. It takes sshd `options` and a `path`."""
    hosts = []

    def start(name=None, **settings):
        hosts.append(LightHost(ssh_client, name or f"h{len(hosts) + 1}", **settings).start())
        return hosts[-1]

    yield start
    for host in hosts:
        host.stop()
