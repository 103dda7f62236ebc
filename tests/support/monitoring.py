"""What listens to the controller: a real Alertmanager, promtool, and a recorder of heartbeats and webhooks."""

import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import urlopen

import pytest

from tests.support.tools import apt_program
from tests.support.waiting import free_port, is_listening, wait_until


def fetch(url):
    with urlopen(url, timeout=60) as reply:
        return reply.read().decode()


def promtool(*arguments, **options):
    command = [apt_program("promtool", "prometheus"), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


class Recorder(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", free_port()), _Recording)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.paths, self.posts = [], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Recording(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        self.send_response(200)
        self.end_headers()

    def do_POST(self):
        self.server.posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.do_GET()

    def log_message(self, *_):
        pass


class Alertmanager:
    def __init__(self, port, webhook):
        self.url, self._webhook = f"http://127.0.0.1:{port}", webhook

    def notified(self):
        """What Alertmanager has passed on to its receiver: (status, alert name, host)."""
        alerts = (alert for post in self._webhook.posts for alert in post["alerts"])
        return [
            (alert["status"], alert["labels"]["alertname"], alert["labels"].get("host")) for alert in alerts
        ]


@pytest.fixture
def recorder():
    with Recorder() as running:
        yield running


@pytest.fixture
def alertmanager(tmp_path):
    port, config = free_port(), tmp_path / "alertmanager.yml"
    with Recorder() as webhook:
        route = {"receiver": "hook", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"}
        receiver = {"name": "hook", "webhook_configs": [{"url": webhook.url}]}
        config.write_text(json.dumps({"route": route, "receivers": [receiver]}))
        command = [
            apt_program("prometheus-alertmanager"),
            f"--config.file={config}",
            f"--storage.path={tmp_path / 'alertmanager'}",
            f"--web.listen-address=127.0.0.1:{port}",
            "--cluster.listen-address=",  # its default is every interface
        ]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            try:
                wait_until(lambda: is_listening(port) or process.poll() is not None, "Alertmanager to start")
                assert process.poll() is None
                yield Alertmanager(port, webhook)
            finally:
                process.kill()
