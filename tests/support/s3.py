"""A real S3 server, SeaweedFS, on loopback, and a line to it that can be cut."""

import contextlib
import re
import secrets
import shutil
import socket
import subprocess
import threading
import time

import pytest

from tests.support.tools import program
from tests.support.waiting import free_port, is_listening, wait_until

ACCESS_KEY, SECRET_KEY, PASSPHRASE = "AKIA5ECRETACCESS", "s3-5ecret/key+=", 'pass-5ecret "q" $HOME é'
BUCKET = "fleets"


class S3:
    def __init__(self, port):
        self.port = port

    def store(self, path=""):
        """The objects under a path, past any line."""
        from obstore.store import S3Store

        keys = {"access_key_id": ACCESS_KEY, "secret_access_key": SECRET_KEY, "region": "us-east-1"}
        address = {"endpoint": f"http://127.0.0.1:{self.port}", "client_options": {"allow_http": True}}
        return S3Store(BUCKET, prefix=path or None, **keys, **address)

    def give_to(self, fleet, line=None, encrypted=False):
        """Gives the fleet a replica under a new path. Returns its store."""
        path = f"fleet-{secrets.token_hex(4)}"
        fleet.env |= {"S3_ID": ACCESS_KEY, "S3_KEY": SECRET_KEY, "PASSPHRASE": PASSPHRASE}
        fleet.inventory["replica"] = {
            "url": f"s3://{BUCKET}/{path}",
            "endpoint": f"http://127.0.0.1:{(line or self).port}",
            "access_key": "env:S3_ID",
            "secret_key": "env:S3_KEY",
        } | ({"passphrase": "env:PASSPHRASE"} if encrypted else {})
        return self.store(path)


def objects_in(store):
    return {found["path"]: store.get(found["path"]).bytes().to_bytes() for found in store.list().collect()}


@contextlib.contextmanager
def running_s3(folder):
    ports = {
        f"{part}.port{kind}": free_port()
        for part in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    }
    weed, env = program("seaweedfs", "weed"), {"HOME": str(folder)}
    options = [f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3"]
    options += ["-s3.port.iceberg=0", "-master.volumeSizeLimitMB=256", "-volume.max=40"]
    options += [f"-{name}={port}" for name, port in ports.items()]
    keys = {"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}
    with (folder / "weed.log").open("w") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        server = subprocess.Popen([weed, "server", *options], env=env | keys, cwd=folder, **streams)
    try:
        s3 = S3(ports["s3.port"])
        wait_until(lambda: is_listening(s3.port), "SeaweedFS to listen")
        master = f"-master=127.0.0.1:{ports['master.port']}.{ports['master.port.grpc']}"
        create = f"s3.bucket.create -name {BUCKET}"
        subprocess.run(
            [weed, "shell", master], input=create, env=env, text=True, capture_output=True, timeout=60
        )
        s3.store().put("ready", b"ready")
        yield s3
    finally:
        server.kill()
        server.wait()


class Line:
    """Passes connections on to a port. `state` is `open`, `cut` (they are dropped) or `silent` (they hang)."""

    def __init__(self, to):
        self.port, self.state, self.requests = free_port(), "open", []
        self._to = to
        self._listener = socket.create_server(("127.0.0.1", self.port))

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.state = "cut"
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):  # the listener was closed
            while True:
                near, _ = self._listener.accept()
                far = socket.create_connection(("127.0.0.1", self._to))
                for source, sink in ((near, far), (far, near)):
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pass_on, args=(source, sink), daemon=True).start()

    def _pass_on(self, source, sink):
        with contextlib.suppress(OSError), source:
            while data := source.recv(2**16):
                while self.state == "silent":
                    time.sleep(0.05)
                if self.state == "cut":
                    break
                if asked := re.match(rb"(GET|PUT|POST|DELETE|HEAD) (\S+) HTTP/", data):
                    self.requests.append((time.time(), asked[1].decode(), asked[2].decode()))
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


def lose_disk(fleet, host="atlas"):
    """All of the host's root, and its keys, at once."""
    fleet.kill_node(host)
    shutil.rmtree(fleet.root(host))


def is_level(report):
    replica = report.replica
    return not (replica.lag or replica.problem or replica.unsent_since) and replica.read_back_at


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with running_s3(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def line(s3):
    with Line(s3.port) as opened:
        yield opened
