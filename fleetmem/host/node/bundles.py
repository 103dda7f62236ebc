"""Archives of installed packages, which the controller sends a piece at a time."""

import base64
import hashlib
import shutil
import tarfile
from pathlib import Path

from fleetmem.host.call import HostError
from fleetmem.host.layout import Layout


def require_room(root: str, size: int) -> None:
    layout = Layout(root)
    layout.create()
    if (free := shutil.disk_usage(layout.root).free) < size:
        raise HostError(f"{layout.root} has {free >> 20} MiB free, and needs {size >> 20}. Free some space.")


def receive(root: str, name: str, offset: int, piece: str, sha256: str | None) -> None:
    """The last piece comes with the checksum of the whole."""
    path = _archive(Layout(root), name)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with path.open("r+b" if offset else "w+b") as file:
        file.seek(offset)
        file.write(base64.b64decode(piece))
        file.seek(0)
        if sha256 and hashlib.file_digest(file, "sha256").hexdigest() != sha256:
            path.unlink()
            raise HostError(f"{name} was damaged on its way to the host. Apply again.")


def unpack(layout: Layout, name: str, folder: Path) -> None:
    path = _archive(layout, name)
    try:
        with tarfile.open(path, "r|gz", bufsize=1 << 16) as archive:
            # The controller made it. Python has the filters, and warns without one, from 3.11.4 on.
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(folder)
    except tarfile.TarError as error:
        raise HostError(f"could not unpack {path}: {error}") from error
    finally:
        path.unlink(missing_ok=True)


def _archive(layout: Layout, name: str) -> Path:
    return layout.environments / f"{name}.tar.gz"
