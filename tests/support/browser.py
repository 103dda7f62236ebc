"""A real headless Chromium, driven over its DevTools pipe. It can reach nothing but loopback."""

import base64
import json
import os
import signal
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.tools import apt_program
from tests.support.waiting import wait_until

_FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --disable-dev-shm-usage --hide-scrollbars --remote-debugging-pipe"""


class Browser:
    def __init__(self, process):
        self._process, self._last_id, self._unread, self._session = process, 0, b"", {}
        target = self._ask("Target.createTarget", url="about:blank")["targetId"]
        self._session = {
            "sessionId": self._ask("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
        }

    def open(self, url, width=1200, dark=False):
        screen = {"width": width, "height": 400, "deviceScaleFactor": 1, "mobile": False}
        self._ask("Emulation.setDeviceMetricsOverride", **screen)
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self._ask("Emulation.setEmulatedMedia", features=[scheme])
        self.value("window.left = true")
        self._ask("Page.navigate", url=url)
        wait_until(
            lambda: self.value("!window.left && document.readyState == 'complete'"), "the page to load"
        )

    def value(self, expression):
        reply = self._ask("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def text(self):
        """What a reader sees."""
        return self.value("document.body.innerText")

    def screenshot(self, path):
        size = self._ask("Page.getLayoutMetrics")["cssContentSize"]
        picture = self._ask("Page.captureScreenshot", captureBeyondViewport=True, clip=size | {"scale": 1})
        path.write_bytes(base64.b64decode(picture["data"]))

    def _ask(self, method, **params):
        self._last_id += 1
        message = {"id": self._last_id, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while True:
            while b"\0" not in self._unread:
                chunk = self._process.stdout.read1()
                assert chunk, "Chromium ended"
                self._unread += chunk
            text, _, self._unread = self._unread.partition(b"\0")
            if (reply := json.loads(text)).get("id") == self._last_id:
                assert "error" not in reply, reply
                return reply["result"]


@contextmanager
def running_browser(folder):
    flags = [
        *_FLAGS.split(),
        f"--user-data-dir={folder}",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []  # it does not start as root otherwise
    with subprocess.Popen(
        ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", apt_program("chromium"), *flags],
        env={"HOME": str(folder), "PATH": os.environ["PATH"]},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as process:
        try:
            yield Browser(process)
        finally:
            os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with running_browser(tmp_path_factory.mktemp("chromium")) as running:
        yield running
