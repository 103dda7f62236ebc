"""One run of ssh: feed it the payload, pass on progress, and collect the answer or the reason for none."""

import functools
import json
import os
import selectors
import subprocess
import threading
import time
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import fleetmem
import fleetmem.host
from fleetmem.controller.transport.base import Progress
from fleetmem.host.ssh_loader import MARK

_MARK = MARK.encode()
_CHUNK = 1 << 16
_STDERR_KEPT = 4096
# Means the same to sh, fish and csh. -I and -S keep the host's own packages out, and start faster.
REMOTE_COMMAND = "python3 -I -S -B -c 'import sys;exec(sys.stdin.buffer.readline())'"

_packing = threading.Lock()  # or each host's thread would find the cache empty, and pack its own


def payload(name: str, arguments: Mapping[str, Any]) -> bytes:
    """What travels on ssh's stdin: the loader, the package `fleetmem.host`, and one call with its arguments."""
    with _packing:
        program = _program()
    return program + json.dumps([name, dict(arguments)]).encode()


@functools.cache
def _program() -> bytes:
    folder = Path(fleetmem.host.__file__).parent
    sources, packages = {"fleetmem": f"__version__ = {fleetmem.__version__!r}"}, ["fleetmem"]
    for file in sorted(folder.rglob("*.py")):
        module = ".".join(("fleetmem", "host", *file.relative_to(folder).with_suffix("").parts))
        if file.stem == "__init__":
            module = module.removesuffix(".__init__")
            packages.append(module)
        sources[module] = file.read_text(encoding="utf-8")
    loader = sources.pop("fleetmem.host.ssh_loader") + "\nserve()"
    # Any Python 3 can parse this line, so an old one gets as far as saying what it is.
    too_old = "\n" + MARK + '["old_python", "%d.%d"]\n'
    complaint = f"sys.stdout.write({too_old!a} % sys.version_info[:2])"
    first_line = f"exec({loader!a}) if sys.version_info >= (3, 11) else {complaint}"
    modules = zlib.compress(json.dumps([sources, packages]).encode(), level=1)
    return f"{first_line}\n{len(modules)}\n".encode() + modules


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
