from pathlib import Path

import pytest

from tests.released.files import RELEASES
from tests.released.surface import commands, surface
from tests.support.shapes import HOW_TO_RECORD, breaks, recorded_shapes, shape_of


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_every_released_command_flag_and_name_is_still_there_and_asks_for_no_more(release):
    then, now = set((release / "surface.txt").read_text().splitlines()), set(surface())
    assert sorted(line for line in then - now if ": requires " not in line) == []
    demands = [line for line in now - then if ": requires " in line]
    assert [line for line in demands if f"{line.partition(':')[0]}: runs" in then] == []


def test_every_command_with_json_has_a_recorded_shape():
    with_json = {
        path.removeprefix("fleetmem ")
        for path, command in commands()
        if any("--json" in parameter.opts for parameter in command.params)
    }
    missing = with_json - {name.partition(":")[0] for name in recorded_shapes()}
    assert not missing, f"No shape is recorded for {', '.join(sorted(missing))}. {HOW_TO_RECORD}"


def test_every_recorded_shape_is_still_named_by_a_test_that_holds_shapes():
    files = (file.read_text() for file in (Path(__file__).parents[2] / "system").rglob("test_*.py"))
    tests = "".join(text for text in files if "keeps_shape" in text)

    def is_named(name):
        group, _, last = name.rpartition(" ")
        return f'"{name}"' in tests or (f'f"{group} {{' in tests and f'"{last}"' in tests)

    assert [name for name in recorded_shapes() if not is_named(name)] == []


@pytest.mark.parametrize(
    ("host", "broken"),
    [
        ({"name": "pi", "queued": 2, "cost": 1, "problem": "any", "added": True}, []),
        ({"name": "pi", "cost": 0.5, "problem": None}, [".hosts[].queued is gone"]),
        (
            {"name": "pi", "queued": 2.0, "cost": 0.5, "problem": None},
            [".hosts[].queued was integer, and is number"],
        ),
        (
            {"name": None, "queued": 2, "cost": 0.5, "problem": None},
            [".hosts[].name was string, and is null"],
        ),
    ],
)
def test_a_key_may_be_added_and_may_not_go_or_change_its_type(host, broken):
    recorded = shape_of({"hosts": [{"name": "atlas", "queued": 0, "cost": 0.5, "problem": None}]})
    assert list(breaks(recorded, shape_of({"hosts": [host]}))) == broken
