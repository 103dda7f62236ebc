"""The far end of the SSH transport: runs one call from source that arrives on stdin.

The controller sends this file's text and calls `serve()`. After it come a line with a length, that many bytes
of the package's modules, and the call as JSON. Answers are lines that start with MARK, so that nothing
a login shell prints can be taken for one. It runs for every call, so it imports as little as it can.
"""

import gc
import json
import os
import sys
import zlib
from importlib.machinery import ModuleSpec
from types import ModuleType

MARK = "\x1efleetmem "


class SentModules:
    """Finds modules among those sent, and compiles only the ones that are imported."""

    def __init__(self, sources: dict[str, str], packages: list[str]) -> None:
        self.sources = sources
        self.packages = packages

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self.sources:
            return None
        return ModuleSpec(name, self, is_package=name in self.packages)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """The default kind of module will do."""

    def exec_module(self, module: ModuleType) -> None:
        exec(compile(self.sources[module.__name__], f"<{module.__name__}>", "exec"), vars(module))


def serve() -> None:
    # The function and its children get stderr for their stdout, and cannot write into an answer.
    channel = os.dup(1)
    os.dup2(2, 1)

    def send(kind: str, value: object) -> None:
        unsent = memoryview(f"\n{MARK}{json.dumps([kind, value])}\n".encode())
        try:
            while unsent:
                unsent = unsent[os.write(channel, unsent) :]
        except ConnectionError:
            return  # The controller has gone. Better to finish the call than to stop halfway.

    send("started", None)
    stdin = sys.stdin.buffer
    sys.meta_path.insert(0, SentModules(*json.loads(zlib.decompress(stdin.read(int(stdin.readline()))))))
    name, arguments = json.loads(stdin.read())

    from fleetmem.host.call import HostError, run_call

    try:
        send("result", run_call(name, arguments, lambda line: send("progress", line)))
    except HostError as error:
        send("failed", str(error))
    except Exception as error:  # noqa: BLE001 - the controller reports it
        send("failed", f"the call {name} broke, which is a bug in fleetmem: {_whereabouts(error)}")
    gc.freeze()  # or the interpreter spends its exit collecting


def _whereabouts(error: Exception) -> str:
    """The error's kind and place, without its message, which may quote a secret among the arguments."""
    import traceback

    frames = traceback.extract_tb(error.__traceback__)[-3:]
    places = ", ".join(f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in reversed(frames))
    return f"{type(error).__name__} at {places}"
