from fleetmem.operations import erase
from fleetmem.operations.fleet import open_fleet

PASSWORD = "hunter2-x9"


def test_the_copies_of_a_retired_host_are_searched_and_left_to_their_owner(tmp_path):
    host = f"{{sidecar: none, root: {tmp_path}/root}}"
    for name, text in {
        "inventory.yaml": f"version: 1\nuser: sam\nhosts:\n  atlas: {host}",
        "policies/backup.yaml": "to: copies",
        "copies/retired/night/manifest.json": "{}",
        "copies/retired/night/data/rows": f"The code is {PASSWORD}.",
        "copies/letters/draft/text": PASSWORD,
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    fleet = open_fleet(tmp_path / "inventory.yaml", tmp_path / "state")

    done = erase.run(fleet, erase.plan(fleet, [], PASSWORD, print), print)

    (place,) = done.places
    assert (place.host, place.left, place.files) == ("retired", 1, (f"{tmp_path}/copies/retired/night",))
    assert place.fate.startswith("yours to delete") and not done.has_work
