"""Boxes: bare Debian hosts under systemd-nspawn, with systemd as pid 1, sshd, python3 and no network.

A box has the users root and `agent`, who lingers. Its disk outlasts a reboot, and /run and /tmp do not.
"""

import contextlib
import os
import platform
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

from tests.support.box_network import Network, Relay
from tests.support.tools import apt_program, built_once, unavailable
from tests.support.waiting import free_port, wait_until

USER, UID = "agent", 1000
# apt is on every real Debian host, and brings the C++ library that Chroma's and Kuzu's wheels need.
_PACKAGES = (
    "apt,systemd,systemd-sysv,dbus,dbus-user-session,libpam-systemd,openssh-server,python3,cron,libstdc++6"
)

# nspawn wants a cgroup2 tree and a /run to itself, so it gets namespaces of its own, inside the box's cgroup.
_ENTER_CGROUP = 'echo 0 > "$1/cgroup.procs" && shift && exec "$@"'
_MOUNT_AND_BOOT = """
set -e
cd "$1"
mount -t tmpfs tmpfs /run
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t overlay overlay -o "lowerdir=$2,upperdir=disk,workdir=work" root
shift 2
exec "$@"
"""


def root_filesystem():
    """The files that every box starts from: this machine's Debian release, from this machine's mirrors."""

    def build(folder):
        release = platform.freedesktop_os_release()
        sources = [Path("/etc/apt/sources.list"), Path("/etc/apt/sources.list.d/debian.sources")]
        mirrors = [source for source in sources if source.exists()] if release["ID"] == "debian" else []
        suite = release["VERSION_CODENAME"] if mirrors else "bookworm"
        folder.mkdir()
        command = [
            *(apt_program("mmdebstrap"), "--variant=essential", f"--include={_PACKAGES}"),
            *("--dpkgopt=force-unsafe-io", "--dpkgopt=path-exclude=/usr/share/doc/*"),
            *("--dpkgopt=path-exclude=/usr/share/man/*", "--dpkgopt=path-exclude=/usr/share/locale/*"),
            f'--customize-hook=chroot "$1" useradd --create-home --uid {UID} --shell /bin/bash {USER}',
            *(suite, folder / "root", *mirrors),
        ]
        # Its mounts stay in a namespace of their own, so an interrupted build leaves none behind.
        done = subprocess.run(["unshare", "--mount", *command], input="", capture_output=True, text=True)
        if done.returncode:
            unavailable(f"could not build a box's root filesystem: {done.stderr[-2000:]}")
        for identity in ("etc/hostname", "etc/machine-id", "etc/resolv.conf", "var/lib/dbus/machine-id"):
            (folder / "root" / identity).unlink(missing_ok=True)

    return built_once("box-2", build) / "root"


class Box:
    """`name` is the SSH target that logs in as `agent`, and `root@NAME` the one for root.

    `binds` maps folders of this machine to where the box sees them, read-only.
    """

    def __init__(self, client, name, linger=True, binds=None):
        if os.geteuid() != 0:
            unavailable("a box needs root")
        self.name, self.root_target = name, f"root@{name}"
        self.folder = client.folder / name
        self._binds = binds or {}
        self._nspawn = apt_program("systemd-nspawn", "systemd-container")
        self._base = root_filesystem()
        self._cgroup = _own_cgroup() / f"fleetmem-box-{uuid.uuid4().hex[:12]}"
        self._prepare_disk(client, linger)
        self._network, self._relays = Network(), []
        self._process = self._ssh = None
        self._ssh_port = free_port()
        client.add_host(name, self._ssh_port, USER)

    def start(self):
        self._cgroup.mkdir()
        command = [
            *("setpriv", "--pdeathsig=KILL", "sh", "-c", _ENTER_CGROUP, "-", self._cgroup),
            *("unshare", "--mount", "--cgroup", "--pid", "--fork", "--mount-proc", "--kill-child"),
            *("sh", "-c", _MOUNT_AND_BOOT, "-", self.folder, self._base),
            *(self._nspawn, "--boot", "--quiet", "--directory=root", f"--machine={self.name}"),
            *("--register=no", "--keep-unit", "--console=passive"),
            *("--link-journal=no", "--resolv-conf=off", "--timezone=off"),
            *(f"--bind-ro={source}:{target}" for source, target in self._binds.items()),
        ]
        with (self.folder / "nspawn.log").open("ab") as log:
            self._process = self._network.call(
                subprocess.Popen, command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self._init = wait_until(self._find_init, f"systemd to start in {self.name}")
        wait_until(self._has_booted, f"{self.name} to boot")
        self.restore_ssh()
        return self

    def stop(self, clean=False):
        """A power cut, or with `clean` an orderly shutdown. The kernel's cache survives both."""
        if self._process is None:
            return
        self.cut_ssh()
        if clean:
            self.run("systemctl poweroff --no-block", user="root")
            self._process.wait(300)
        self._process.kill()
        self._process.wait()
        self._process = None
        events = self._cgroup / "cgroup.events"
        wait_until(lambda: "populated 0" in events.read_text(), f"the processes of {self.name} to end")
        for folder, _, _ in os.walk(self._cgroup, topdown=False):
            os.rmdir(folder)

    def reboot(self, clean=True):
        self.stop(clean)
        self.start()

    def destroy(self):
        self.stop()
        for relay in self._relays:
            relay.close()
        self._network.close()
        shutil.rmtree(self._store)

    def run(self, command, user=USER, input="", check=True, timeout=300):
        """Run a shell command. It is no login, so it works with SSH cut and hides no lack of linger."""
        uid, home = (0, "/root") if user == "root" else (UID, f"/home/{USER}")
        done = subprocess.run(
            [
                *(shutil.which("nsenter"), f"--target={self._init}", "--mount", "--pid", "--net", "--uts"),
                *("--ipc", f"--setuid={uid}", f"--setgid={uid}", "/bin/sh", "-c", f"cd; {command}"),
            ],
            env={
                "HOME": home,
                "USER": user,
                "PATH": "/usr/sbin:/usr/bin",
                "LANG": "C.UTF-8",
                "XDG_RUNTIME_DIR": f"/run/user/{uid}",
            },
            input=input,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert not (check and done.returncode), f"{self.name}: {command}: {done.stdout}{done.stderr}"
        return done

    def path(self, path):
        """Where this machine sees an absolute path of the running box."""
        return Path(f"/proc/{self._init}/root{path}")

    def cut_ssh(self):
        """Cut every SSH connection, which also logs everyone out, and refuse new ones."""
        if self._ssh:
            self._ssh.close()
            self._ssh = None

    def restore_ssh(self):
        self._ssh = self._ssh or Relay(socket.socket, self._ssh_port, self._network.socket, 22)

    def let_reach(self, url):
        """Make a loopback URL of this machine, such as `gateway.url`, work unchanged in the box."""
        port = urlsplit(url).port
        self._relays.append(Relay(self._network.socket, port, socket.socket, port))

    def expose(self, port):
        """A port of this machine that leads to one of the box. It never refuses: `connect` shows that."""
        outer = free_port()
        self._relays.append(Relay(socket.socket, outer, self._network.socket, port))
        return outer

    def connect(self, port, timeout=120):
        """A connection from inside the box to one of its own ports."""
        return self._network.call(socket.create_connection, ("127.0.0.1", port), timeout)

    def _prepare_disk(self, client, linger):
        (self.folder / "root").mkdir(parents=True)
        # In memory where there is room: deleting an environment's files from a real disk can take a minute.
        roomy = min(shutil.disk_usage("/dev/shm").free, psutil.virtual_memory().available) > 8 * 2**30
        self._store = Path(tempfile.mkdtemp(prefix="fleetmem-box-", dir="/dev/shm" if roomy else self.folder))
        for part in ("disk", "work"):
            (self._store / part).mkdir()
            (self.folder / part).symlink_to(self._store / part)
        files = {
            "etc/machine-id": uuid.uuid4().hex + "\n",
            "etc/hosts": f"127.0.0.1 localhost {self.name}\n",
            "etc/uv/uv.toml": 'index-url = "http://127.0.0.1:9/simple"\n',  # where nothing listens
            "etc/ssh/test_keys": client.key.with_suffix(".pub").read_text(),
            "etc/ssh/test_host_key": client.host_key.read_text(),
            "etc/ssh/sshd_config.d/test.conf": (
                "ListenAddress 127.0.0.1\nHostKey /etc/ssh/test_host_key\n"
                "AuthorizedKeysFile /etc/ssh/test_keys\n"
            ),
            **({f"var/lib/systemd/linger/{USER}": ""} if linger else {}),
        }
        for name, text in files.items():
            file = self.folder / "disk" / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
        (self.folder / "disk/etc/ssh/test_host_key").chmod(0o600)

    def _find_init(self):
        assert self._process.poll() is None, (self.folder / "nspawn.log").read_text()
        with contextlib.suppress(psutil.NoSuchProcess):  # A step of the start-up has just ended.
            family = psutil.Process(self._process.pid).children(recursive=True)
            inits = [p for p in family if p.name() == "systemd" and p.parent().name() == "systemd-nspawn"]
            return inits[0].pid if inits else None

    def _has_booted(self):
        state = self.run("systemctl is-system-running --wait", user="root", check=False).stdout.strip()
        return state in ("running", "degraded")


def _own_cgroup():
    mounts = [mount for mount in psutil.disk_partitions(all=True) if mount.fstype == "cgroup2"]
    if not mounts:
        unavailable("a box needs cgroup2")
    return Path(mounts[0].mountpoint + Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip())


@pytest.fixture
def box(ssh_client):
    """`box("atlas")` boots a box that fleetmem can reach by that name, and destroys it after the test."""
    with contextlib.ExitStack() as boxes:

        def boot(name="atlas", **settings):
            made = Box(ssh_client, name, **settings)
            boxes.callback(made.destroy)
            return made.start()

        yield boot
