"""One run of ssh: feed it the payload, pass on progress, and collect the answer or the reason for none."""

import json
import os
import selectors
import subprocess
import time
from dataclasses import dataclass, field
from typing import Any

from fleetmem.controller.transport.base import Progress
from fleetmem.host.ssh_loader import MARK

_MARK = MARK.encode()
_CHUNK = 1 << 16
_STDERR_KEPT = 4096


@dataclass
class Exchange:
    """`answer` is the loader's last word, as (kind, value). With no answer and no exit code, time ran out."""

    started: bool = False
    answer: tuple[str, Any] | None = None
    exit_code: int | None = None
    stderr: bytes = b""
    _line: bytearray = field(default_factory=bytearray)

    def hear(self, chunk: bytes, progress: Progress) -> None:
        *endings, rest = chunk.split(b"\n")
        for ending in endings:
            self._line += ending
            if self._line.startswith(_MARK):
                self._take(self._line[len(_MARK) :], progress)
            self._line.clear()
        self._line += rest

    def _take(self, message: bytearray, progress: Progress) -> None:
        try:
            kind, value = json.loads(message)
        except ValueError:
            kind, value = "garbled", None
        if kind == "started":
            self.started = True
        elif kind == "progress":
            progress(value)
        else:
            self.answer = (kind, value)


def exchange(command: list[str], payload: bytes, deadline: float, progress: Progress) -> Exchange:
    seen = Exchange()
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0) as ssh:
        try:
            _converse(ssh, memoryview(payload), deadline, progress, seen)
        finally:
            # With the answer in hand there is nothing to wait for. The shared connection is another process.
            ssh.kill()
    return seen


def _converse(
    ssh: subprocess.Popen[bytes], unsent: memoryview, deadline: float, progress: Progress, seen: Exchange
) -> None:
    assert ssh.stdin and ssh.stdout and ssh.stderr
    os.set_blocking(ssh.stdin.fileno(), False)
    with selectors.PollSelector() as selector:
        selector.register(ssh.stdin, selectors.EVENT_WRITE)
        selector.register(ssh.stdout, selectors.EVENT_READ)
        selector.register(ssh.stderr, selectors.EVENT_READ)
        while seen.answer is None and (left := deadline - time.monotonic()) > 0:
            # A proxy command may keep the pipes open after ssh has ended, so their end is not waited for.
            exit_code = ssh.poll()
            ready = selector.select(min(left, 0.05) if exit_code is None else 0)
            if exit_code is not None and not ready:
                seen.exit_code = exit_code
                return
            for key, _ in ready:
                if key.fileobj is ssh.stdin:
                    unsent = _feed(key.fd, unsent)
                    if not unsent:
                        selector.unregister(ssh.stdin)
                        ssh.stdin.close()
                elif not (chunk := os.read(key.fd, _CHUNK)):
                    selector.unregister(key.fileobj)
                elif key.fileobj is ssh.stdout:
                    seen.hear(chunk, progress)
                else:
                    seen.stderr = (seen.stderr + chunk)[-_STDERR_KEPT:]


def _feed(stdin: int, unsent: memoryview) -> memoryview:
    try:
        return unsent[os.write(stdin, unsent) :]
    except BrokenPipeError:
        return unsent[:0]  # ssh has ended, and its stderr says why.
