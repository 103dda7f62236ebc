"""The user's Hermes installation: where it is, how to run Python inside it, and what it can do."""

import json
import os
import pwd
import re
import shlex
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fleetmem.host.call import HostError
from fleetmem.host.layout import Layout, expand
from fleetmem.host.system import programs

_USUAL_PLACES = (
    "~/.local/bin/hermes",
    "~/.hermes/hermes-agent/venv/bin/hermes",
    "~/.hermes/hermes-agent/.venv/bin/hermes",
    "/usr/local/bin/hermes",
)
# A launcher runs modules and no code, and `timeit` is the standard module that runs its argument.
_THROUGH_LAUNCHER = ("--run-module", "timeit", "--number=1", "--repeat=1")
# It goes by the parts that a Hermes has, since a checkout's version may be any or none.
_PROBE = """
import importlib.util, json, os, sys
specs = {{name: importlib.util.find_spec(name) for name in ["hermes_cli", *{modules!r}]}}
packages = {{name: os.path.dirname(s.origin) for name, s in specs.items() if s and s.origin}}
found = {{"python": sys.executable, "packages": packages}}
if "hermes_cli" in packages:
    import hermes_cli
    def has(part):
        return any(os.path.exists(os.path.join(packages["hermes_cli"], "..", part + end)) for end in ("", ".py"))
    version = str(getattr(hermes_cli, "__version__", ""))
    found["version"] = "" if version == "0.0.0" else version
    found["one_gateway"] = has("hermes_cli/gateway_multiplex_mode")
    found["secrets_command"] = has("agent/secret_sources/command")
    found["bundles_honcho"] = has("plugins/memory/honcho/client")
    terminal = os.path.join(packages["hermes_cli"], "../tools/environments/local.py")
    found["terminal_temp_dir"] = os.path.exists(terminal) and b"TERMINAL_TEMP_DIR" in open(terminal, "rb").read()
print("\\n" + json.dumps(found), flush=True)
os._exit(0)
"""


def installation(hermes: str | None, modules: list[str]) -> dict[str, object]:
    places = [hermes] if hermes else [*filter(None, [shutil.which("hermes")]), *_USUAL_PLACES]
    program = next(filter(None, (shutil.which(expand(place)) for place in places)), None)
    if program is None:
        return {"problem": f"Hermes is not at {hermes}" if hermes else "Hermes is not installed"}
    problem = f"the Python that {program} runs cannot be found"
    try:
        if python := _interpreter_of(Path(program)):
            found = _probe([python, "-B", "-c"], modules, Path(python))
            if "hermes_cli" in found["packages"]:
                return found | {"program": str(program), "python": python, "runtime": [python, "-c"]}
            problem = f"{python}, which {program} runs, has no Hermes in it"
    except HostError as error:
        return {"problem": str(error)}
    # Hermes's own installer leaves a launcher: a bare Python, which picks an environment as it starts.
    runtime = [str(program), *_THROUGH_LAUNCHER]
    try:
        found = _probe(runtime, modules, Path(program))
    except HostError as error:
        return {"problem": f"{problem}, and it is no launcher that works: {error}"}
    if "hermes_cli" not in found["packages"]:
        return {"problem": problem}
    return found | {"program": str(program), "runtime": runtime, "launcher": True}


def run_inside(
    what: str,
    runtime: Sequence[str],
    code: str,
    owned: Path,
    timeout: float,
    stdin: str = "",
    variables: Mapping[str, str] | None = None,
) -> Any:
    """The JSON that the code prints last. Under root it runs as the owner of `owned`."""
    environment = {name: os.environ[name] for name in ("HOME", "PATH", "LANG") if name in os.environ}
    # Otherwise a launcher may finish an update first, and makes a temp folder in the home.
    environment |= {"HERMES_DISABLE_LAZY_INSTALLS": "1", "TMPDIR": tempfile.gettempdir(), **(variables or {})}
    # Hermes makes files as it loads, and takes those of root for empty.
    owner = owned.stat() if os.getuid() == 0 else None
    if owner and owner.st_uid:  # Hermes looks for settings in HOME too, and may not enter root's
        homes = (user.pw_dir for user in pwd.getpwall() if user.pw_uid == owner.st_uid)
        environment["HOME"] = next(homes, str(owned))
        del environment["TMPDIR"]  # which may be root's alone
    output = programs.run(what, [*runtime, f"exec({code!r}, {{}})"], timeout, stdin, environment, owner)
    try:
        return json.loads(output.rstrip().rpartition("\n")[2])
    except ValueError:
        raise HostError(f"could not {what}: it ended without an answer.") from None


def add_package(root: str, python: str, requirement: list[str], uv: str | None) -> None:
    """Install into Hermes's virtual environment, with whichever installer the host has."""
    by_hand = shlex.join(["uv", "pip", "install", "--python", python, *requirement])
    if not (Path(python).parent.parent / "pyvenv.cfg").exists():
        raise HostError(f"{python} is in no virtual environment, so fleetmem leaves it alone. Run: {by_hand}")
    sent = Layout(root).environments.glob("uv-*/**/bin/uv")  # the copy that a sidecar's installation leaves
    places = [uv, "uv", expand("~/.local/bin/uv"), expand("~/.hermes/bin/uv"), *sent]
    if found := next(filter(None, (shutil.which(place) for place in places if place)), None):
        command = [found, "pip", "install", "--quiet", "--python", python]
    elif Path(python).with_name("pip").exists():
        command = [python, "-m", "pip", "install", "--quiet"]
    else:
        raise HostError(f"the host has neither uv nor pip for Hermes's environment. With uv, run: {by_hand}")
    programs.run(f"install {requirement[-1]} for Hermes", [*command, *requirement], 600)


def _probe(runtime: list[str], modules: list[str], owned: Path) -> dict[str, Any]:
    return dict(run_inside(f"run {runtime[0]}", runtime, _PROBE.format(modules=modules), owned, 60))


def _interpreter_of(program: Path, hops: int = 3) -> str | None:
    """From a script's first line, or from the `exec` of a shell wrapper."""
    with program.open("rb") as file:
        head = file.read(4096).decode(errors="replace")
    if found := re.match(r"#!\s*(?:/usr/bin/env\s+)?(\S*python[\d.]*)\s", head):
        return shutil.which(found[1])
    beside = program.resolve().with_name("python")
    if (beside.parent.parent / "pyvenv.cfg").exists():
        return shutil.which(str(beside))
    handed = re.search(r"""\bexec'?\s+(?:"([^"]+)"|'([^']+)'|(\S+))""", head)
    target = handed and shutil.which(expand(os.path.expandvars("".join(filter(None, handed.groups())))))
    if not target or not hops:
        return None
    return str(target) if Path(target).name.startswith("python") else _interpreter_of(Path(target), hops - 1)
