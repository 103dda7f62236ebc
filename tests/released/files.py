"""The folders of recorded releases. A file that is not text is kept compressed."""

import lzma
from pathlib import Path

FOLDER = Path(__file__).parent
RELEASES = sorted(FOLDER.glob("[0-9]*"), key=lambda release: list(map(int, release.name.split("."))))


def keep(source, target):
    """Copy a file or a folder into a release."""
    for file in filter(Path.is_file, source.rglob("*")) if source.is_dir() else [source]:
        copy, content = target / file.relative_to(source), file.read_bytes()
        copy.parent.mkdir(parents=True, exist_ok=True)
        if b"\0" in content:
            Path(f"{copy}.xz").write_bytes(lzma.compress(content))
        else:
            copy.write_bytes(content)


def contents(folder):
    """Each file's bytes as the release wrote them, by its path in the folder."""
    return {
        str(file.relative_to(folder)).removesuffix(".xz"): (
            lzma.decompress(file.read_bytes()) if file.suffix == ".xz" else file.read_bytes()
        )
        for file in sorted(filter(Path.is_file, folder.rglob("*")))
    }


def unpack(folder, target):
    for name, content in contents(folder).items():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).write_bytes(content)
    return target
