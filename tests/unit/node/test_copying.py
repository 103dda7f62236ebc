import os

import pytest

from fleetmem.node.window import copying


def test_the_second_pass_copies_only_what_changed_and_removes_what_went(tmp_path, monkeypatch):
    monkeypatch.setattr(copying, "_SETTLED_NS", -1)
    source, target = tmp_path / "source", tmp_path / "target"
    source.mkdir()
    for name in ("same", "grown", "wal"):
        (source / name).write_text(name)
    copy = copying.Copy(source, target)
    copy.catch_up()
    os.utime(target / "same", (0, 0))
    (source / "grown").write_text("grown more")
    (source / "wal").rename(source / "new")

    copy.catch_up()

    assert {path.name: path.read_text() for path in target.iterdir()} == {
        "same": "same",
        "grown": "grown more",
        "new": "wal",
    }
    assert (target / "same").stat().st_mtime == 0


def test_a_file_that_had_just_been_written_is_copied_again_whatever_its_time_says(tmp_path):
    (tmp_path / "source").mkdir()
    (tmp_path / "source/file").write_text("new")
    copy = copying.Copy(tmp_path / "source", tmp_path / "target")
    copy.catch_up()
    (tmp_path / "target/file").write_text("old")

    copy.catch_up()

    assert (tmp_path / "target/file").read_text() == "new"


def test_a_folder_that_cannot_be_listed_fails_the_copy_and_is_not_left_out(tmp_path, monkeypatch):
    (tmp_path / "source/index").mkdir(parents=True)
    scandir = os.scandir

    def as_another_user(path):  # root, who may be running this, can list anything
        if str(path).endswith("index"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", as_another_user)

    with pytest.raises(PermissionError, match="index"):
        copying.Copy(tmp_path / "source", tmp_path / "target").catch_up()
