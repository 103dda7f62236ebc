"""A real ntfy on loopback."""

import http.client
import json
import subprocess
from contextlib import closing

import pytest

from tests.support.tools import program
from tests.support.waiting import free_port, is_listening, wait_until


class Ntfy:
    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        self.address = f"http://127.0.0.1:{self.port}"
        self._process = None

    def url(self, topic):
        """The topic as an Apprise URL."""
        return f"ntfy://127.0.0.1:{self.port}/{topic}?mode=private&image=no"

    def messages(self, topic):
        """All that the topic has received, oldest first: dicts with `title`, `message` and `priority`."""
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request("GET", f"/{topic}/json?poll=1")
            reply = connection.getresponse()
            body = reply.read()
        assert reply.status == 200, body
        return [json.loads(line) for line in body.splitlines()]

    def start(self):
        """After `stop`, it comes back on the same port with its messages."""
        config, log = self.folder / "server.yml", self.folder / "ntfy.log"
        settings = {
            "listen-http": f"127.0.0.1:{self.port}",
            "cache-file": str(self.folder / "cache.db"),
            "visitor-request-limit-burst": 1_000_000,  # polling counts against it
        }
        config.write_text(json.dumps(settings))
        with log.open("a") as output:
            self._process = subprocess.Popen(
                [program("ntfy"), "serve", "--config", config],
                env={"HOME": str(self.folder)},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
            )

        def listening():
            assert self._process.poll() is None, f"ntfy ended:\n{log.read_text()}"
            return is_listening(self.port)

        wait_until(listening, "ntfy to start")

    def stop(self):
        if self._process is not None:
            self._process.kill()
            self._process.wait()


@pytest.fixture(scope="module")
def ntfy(tmp_path_factory):
    server = Ntfy(tmp_path_factory.mktemp("ntfy"))
    try:
        server.start()
        yield server
    finally:
        server.stop()
