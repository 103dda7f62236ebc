"""The user's Hermes installation: where it is, and what its interpreter can import."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

from fleetmem.host.call import HostError
from fleetmem.host.layout import Layout, expand
from fleetmem.host.system import programs

_USUAL_PLACES = (
    "~/.local/bin/hermes",
    "~/.hermes/hermes-agent/venv/bin/hermes",
    "~/.hermes/hermes-agent/.venv/bin/hermes",
    "/usr/local/bin/hermes",
)
_FIND_PACKAGES = """
import importlib.util, json, os, sys
specs = {name: importlib.util.find_spec(name) for name in sys.argv[1:]}
print(json.dumps({name: os.path.dirname(s.origin) for name, s in specs.items() if s and s.origin}))
"""


def installation(hermes: str | None, modules: list[str]) -> dict[str, object]:
    places = [hermes] if hermes else [*filter(None, [shutil.which("hermes")]), *_USUAL_PLACES]
    program = next(filter(None, (shutil.which(expand(place)) for place in places)), None)
    if program is None:
        return {"problem": f"Hermes is not at {hermes}" if hermes else "Hermes is not installed"}
    python = _interpreter_of(Path(program))
    if python is None:
        return {"problem": f"the Python that {program} runs cannot be found"}
    try:
        command = [python, "-B", "-c", _FIND_PACKAGES, "hermes_cli", *modules]
        packages = json.loads(programs.run(f"run {python}", command, 60).splitlines()[-1])
    except HostError as error:
        return {"problem": str(error)}
    if "hermes_cli" not in packages:
        return {"problem": f"{python}, which {program} runs, has no Hermes in it"}
    return {"program": str(program), "python": python, "packages": packages}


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
