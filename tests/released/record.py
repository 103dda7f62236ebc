"""`python -m tests.released.record COMMIT` records what that release stores, in a folder named for its version.

First copy the last release's `typed` folder there, and add the new keys to it. The commit is installed apart,
and its own commands write the files. A recorded folder is never edited.
"""

import json
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

from tests.released import SCRATCH, files

REPOSITORY = Path(__file__).parents[2]
_FOR_TESTS = ("pytest", "psutil")
# The repository comes last on the path, so that `fleetmem` is the installed release.
_AS_RELEASE = "import sys; sys.path.append(sys.argv[1]); from tests.released.record import record; record()"


def install(commit):
    source, python, uv = SCRATCH / "source", SCRATCH / "venv/bin/python", find_uv_bin()
    for command in (
        ["git", "clone", "--quiet", "--no-checkout", REPOSITORY, source],
        ["git", "-C", source, "checkout", "--quiet", commit],
        [uv, "venv", "--quiet", "--python", sys.executable, SCRATCH / "venv"],
        [
            uv,
            "pip",
            "install",
            "--quiet",
            "-p",
            python,
            "-c",
            source / "constraints.txt",
            source,
            *_FOR_TESTS,
        ],
    ):
        subprocess.run(command, check=True)
    return python


def record():
    import fleetmem
    from tests.released import readers, surface, workload
    from tests.support.fleet import KEY_MARK
    from tests.support.hermes import AGENT_KEY_MARK

    assert Path(fleetmem.__file__).is_relative_to(SCRATCH), fleetmem.__file__
    target, draft = files.FOLDER / fleetmem.__version__, SCRATCH / "draft"
    if [entry.name for entry in target.glob("*")] != ["typed"]:
        sys.exit(f"{target} must hold the folder `typed`, and nothing else yet.")
    if unused := _unused_keys(target / "typed"):
        sys.exit(f"Use these keys in {target / 'typed'}: {', '.join(unused)}")
    files.keep(target / "typed", draft / "typed")
    workload.run(SCRATCH / "fleet", draft)
    readings = {name: readers.read(name, files.unpack(draft, SCRATCH / name)) for name in readers.READERS}
    (draft / "readings.json").write_text(json.dumps(readings, indent=1) + "\n")
    (draft / "surface.txt").write_text("\n".join(surface.surface()) + "\n")
    private = [KEY_MARK, AGENT_KEY_MARK, str(REPOSITORY), f"{Path.home()}/", f"on {socket.gethostname()}"]
    for name, content in files.contents(draft).items():
        if found := [text for text in private if text.encode() in content]:
            sys.exit(f"{name} holds {found[0]}, so nothing was recorded.")
    shutil.copytree(draft, target, dirs_exist_ok=True)


def _unused_keys(typed):
    from fleetmem.inventory.document import read_document
    from fleetmem.inventory.keys import InventoryKeys
    from fleetmem.inventory.policies import policy_models
    from fleetmem.inventory.reference import described_keys

    kinds = [(InventoryKeys, ["inventory.yaml", "approle.yaml"])]
    kinds += [(model, [f"policies/{name}.yaml"]) for name, model in policy_models().items()]
    unused = []
    for model, names in kinds:
        used = [path for name in names for path in read_document(typed / name).lines]
        unused += [key for key, _ in described_keys(model) if not any(_is(key, path) for path in used)]
    return unused


def _is(key, path):
    parts = key.replace("[]", ".NAME").split(".")
    return len(parts) == len(path) and all(
        part in ("NAME", step) for part, step in zip(parts, path, strict=True)
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    SCRATCH.mkdir(mode=0o700)
    try:
        sys.exit(subprocess.run([install(sys.argv[1]), "-I", "-c", _AS_RELEASE, REPOSITORY]).returncode)
    finally:
        shutil.rmtree(SCRATCH)
