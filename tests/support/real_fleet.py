"""A fleet whose hosts are reached over real SSH: boxes with systemd, or light hosts."""

import contextlib
import functools
import http.client
import os
import shutil
import subprocess
import sys
import sysconfig

import pytest
from uv import find_uv_bin

import fleetmem
from fleetmem.demo.gateway import ScriptedGateway
from tests.support.boxes import Box
from tests.support.fleet import KEY, LocalFleet
from tests.support.sshd import SshClient
from tests.support.tools import TOOLS, hy_python
from tests.support.waiting import free_port, wait_until

_FOR_UV = ("UV_", "SSL_CERT_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")


class RealFleet(LocalFleet):
    """Its controller runs from a copy of the package, in `code`, which a test may edit as an upgrade would.

    The controller's cache of wheels is shared between tests. Each host still starts with nothing.
    """

    def __init__(self, folder, gateway, version="2.0.6"):
        super().__init__(folder, gateway, version)
        self.inventory |= {"hosts": {}, "agents": {}}
        self.ssh, self.boxes = SshClient(self.folder / "ssh"), {}
        self.code = self.folder / "controller"
        for part in ("fleetmem", "units"):
            source = os.path.join(os.path.dirname(fleetmem.__path__[0]), part)
            shutil.copytree(source, self.code / part, ignore=shutil.ignore_patterns("__pycache__"))
        self.env |= self.ssh.env | settings_of_uv()
        self.env |= {"PYTHONPATH": str(self.code), "XDG_CACHE_HOME": str(TOOLS / "controller-cache")}
        self._boxes = contextlib.ExitStack()

    def __exit__(self, *_):
        with self._boxes:
            super().__exit__()

    def add_box(self, name, agents, host=None, **settings):
        """`host` is laid over its entry in the inventory."""
        self.boxes[name] = box = Box(self.ssh, name, **settings)
        self._boxes.callback(box.destroy)
        box.start().let_reach(self.gateway.url)
        self.inventory["hosts"][name] = {"ssh": name, "port": free_port(), **(host or {})}
        self.inventory["agents"] |= {agent: {"host": name} for agent in agents}
        return box

    def save(self):
        """The roots are not this machine's, so nothing in them is looked for here at the end."""
        super().save()
        self._roots = {root for root in self._roots if root.is_relative_to(self.folder)}

    @functools.cache  # noqa: B019 - a fleet lasts as long as its tests
    def _exposed(self, host, port):
        return self.boxes[host].expose(port)

    def port(self, host="atlas"):
        """The one of this machine that leads to the host's gate."""
        port = super().port(host)
        return self._exposed(host, port) if host in self.boxes else port

    def link(self, host="atlas"):
        assert os.environ["FLEETMEM_SSH_CONFIG"] == str(self.ssh.config)
        return super().link(host)

    def health(self, host="atlas"):
        """The gate's status, asked from inside the box, where a closed port refuses."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1")) as connection:
            connection.sock = self.boxes[host].connect(super().port(host))
            connection.request("GET", "/health")
            return connection.getresponse().status

    def main_pid(self, host="atlas", unit="fleetmem-node", user="agent"):
        """The node's pid inside the box, or 0. It is no login."""
        scope = "" if user == "root" else "--user"
        return int(self.boxes[host].run(f"systemctl {scope} show -P MainPID {unit}", user).stdout)

    def await_new_node(self, old_pid, host="atlas", timeout=180):
        return wait_until(lambda: (pid := self.main_pid(host)) != old_pid and pid, "another node", timeout)


@functools.cache
def settings_of_uv():
    cache = subprocess.run([find_uv_bin(), "cache", "dir"], capture_output=True, text=True, check=True)
    return {n: v for n, v in os.environ.items() if n.startswith(_FOR_UV)} | {
        "UV_CACHE_DIR": cache.stdout.strip()
    }


def packages_of(version=None):
    """The site-packages of this environment, or of one that holds Hy-Memory."""
    own = sysconfig.get_path("purelib")
    return own if version is None else own.replace(sys.prefix, str(hy_python(version).parents[1]))


def make_environment(box, folder, *paths, user="agent"):
    """An environment in a box, made in a moment from packages that are bound into it. Returns its interpreter."""
    box.run(f"python3 -m venv --without-pip {folder}", user)
    box.run(f"cd {folder}/lib/python3*/site-packages && cat > bound.pth", user, input="\n".join(paths))
    return f"{folder}/bin/python"


@contextlib.contextmanager
def real_fleet(folder, **options):
    with (
        ScriptedGateway(keys=[KEY], port=free_port()) as gateway,
        RealFleet(folder, gateway, **options) as fleet,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("FLEETMEM_SSH_CONFIG", str(fleet.ssh.config))
        yield fleet
