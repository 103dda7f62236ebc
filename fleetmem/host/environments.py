"""The virtual environment that holds Hy-Memory."""

import shutil

from fleetmem.host import durable, programs
from fleetmem.host.errand import ErrandError, tell
from fleetmem.host.layout import Layout, expand

_BUILD_PATIENCE = 1800.0
_READY = ".ready"


def build_runner(root: str, version: str, requirements: list[str], uv: str, python: str) -> str:
    """Returns its interpreter. Each version has its own folder, so the one in use is never touched."""
    layout = Layout(root)
    folder = layout.environments / f"hy-memory-{version}"
    interpreter = folder / "bin" / "python"
    if not ((folder / _READY).exists() and interpreter.exists()):
        tell(f"installing Hy-Memory {version}")
        layout.create()
        if folder.exists():
            shutil.rmtree(folder)
        what = f"install Hy-Memory {version}"
        programs.run(what, [uv, "venv", "--quiet", "--python", python, folder], _BUILD_PATIENCE)
        # Without bytecode, every start of a runner would take seconds longer.
        install = [uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", interpreter]
        programs.run(what, [*install, *requirements], _BUILD_PATIENCE)
        durable.write_file(folder / _READY, "")
    return str(interpreter)


def check_own(python: str, version: str) -> str:
    """Returns the interpreter of an environment that the user built, if it holds this version."""
    interpreter = expand(python)
    ask = "import importlib.metadata as m; print(*(d.version for d in m.distributions(name='hy-memory')))"
    found = programs.run(f"run {interpreter}", [interpreter, "-I", "-B", "-c", ask], 120).strip()
    if found != version:
        has = f"has Hy-Memory {found}" if found else "has no Hy-Memory"
        raise ErrandError(f"{interpreter} {has}, not {version}. Change `version`, or remove `python`.")
    return str(interpreter)
