"""Every page and action of the console in real Chromium, over a real controller and real Hy-Memory.

The host `pi` is in the inventory and has no node, so each page also has to tell of a host that cannot be asked.
"""

import pytest

from fleetmem.demo.sentences import topic_facts
from fleetmem.operations import memory, writes
from fleetmem.operations.fleet import open_fleet
from fleetmem.protocol.memories import FindWrites
from fleetmem.protocol.writes import WriteState
from fleetmem.web.routes import ROUTES, Need
from tests.support.browser import DESKTOP, PHONE, press, shows, usability_faults
from tests.support.console import MARKUP, Client, running_controller
from tests.support.fleet import Agent, running_fleet
from tests.support.owner import believed, files_holding, id_of, recalled
from tests.support.waiting import wait_until

long = pytest.mark.long
WIDTHS = [DESKTOP, pytest.param(PHONE, marks=long)]
WIDTHS_PHONE_IN_CI = [pytest.param(DESKTOP, marks=long), PHONE]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with running_fleet(tmp_path_factory.mktemp("console"), hosts={"atlas": ["ops", "main", "idle"]}) as fleet:
        ops = fleet.agent("ops")
        ops.store(" ".join(topic_facts("boiler", 4)))
        ops.store("The accountant is Greta.")
        fleet.told = ops.store("The accountant is Olaf.", session_id="tuesday")
        fleet.run("memory", "add", "ops", f"Quokka {MARKUP}")
        fleet.run("digest")
        fleet.parked = Agent(fleet.port(), "nobody", "stray").say(f"The quokka is {MARKUP}.")["request_id"]
        fleet.add_host("pi", ["cook"], "2.0.6")
        fleet.policies = {
            "alerts": {"interval": "2s"},
            "digest": {"schedule": "0 0 29 2 *", "timezone": "UTC"},
        }
        with running_controller(fleet) as (fleet.url, _):
            client = Client(fleet.url)
            wait_until(lambda: "write_parked" in client.ask("/").text, "the first alert")
            ops.recall("Who is the accountant?")
            wait_until(lambda: "drawing-recall" in client.ask("/agents/ops").text, "a search to be counted")
            fleet.olaf, fleet.schema = id_of(fleet, "ops", "Olaf"), id_of(fleet, "ops", "routine")
            yield fleet


@pytest.fixture
def signed_in(fleet, open_tab, tmp_path):
    def sign_in(*options):
        tab = open_tab(*options)
        tab.photograph = lambda name: tab.screenshot(path=tmp_path / f"{name}.png", full_page=True)
        tab.goto(fleet.run("ui").out.strip())
        shows(tab, "Sign out")
        return tab

    return sign_in


def pages(fleet):
    """By name: its address, and words that it must show."""
    return {
        "overview": ("/", "write_parked on atlas", "Digested", "Backed up", "none is set", "not applied"),
        "host": ("/hosts/atlas", "Write time", "Growth of memory", "Evidence:", "scripted-embedder"),
        "absent-host": ("/hosts/pi", "No node runs there", "Nothing in the last 24 hours"),
        "agent": ("/agents/ops", "Recall time", "user sam-ops"),
        "memories": ("/memories", "The accountant is Olaf.", MARKUP, "Without pi, which could not be asked"),
        "no-memories": ("/memories?agent=idle", "There is no memory here yet"),
        "search": (
            "/memories?agent=ops&q=Who+is+the+accountant",
            "What the agent would recall",
            "Olaf",
            "score",
        ),
        "fact": (
            f"/memories/atlas/{fleet.olaf}",
            "[user]: The accountant is Olaf.",
            "tuesday",
            "Greta",
            "a new value",
        ),
        "schema": (f"/memories/atlas/{fleet.schema}", "from 4 facts", "The boiler colour is green."),
        "changes": ("/changes?agent=ops", "concluded", "Was: The accountant is Greta.", MARKUP),
        "writes": ("/writes?agent=ops", "The accountant is Olaf.", "stored"),
        "write": (f"/writes/atlas/{fleet.told['request_id']}", "tokens in", "What became of it"),
        "parked": (f"/writes/atlas/{fleet.parked}", "parked", "Why:", MARKUP),
        "history": ("/history", "Digest on atlas", "Apply on atlas", "1 new schema"),
        "add": ("/do/add", "What it should remember"),
        "correct": (f"/do/correct?host=atlas&id={id_of(fleet, 'ops', 'Quokka')}", MARKUP),
        "erase": ("/do/erase", "every file"),
        "silence": ("/do/silence", "How long"),
        "pause": ("/do/pause?host=atlas", "How long"),
        "no-page": ("/nowhere", "Not found"),
        "no-node": ("/memories/pi/abc", "pi could not be asked"),
        "sign-in": ("/sign-in", "fleetmem ui"),
    }


@pytest.mark.parametrize(
    ("width", "dark"),
    [
        (PHONE, True),
        (DESKTOP, False),
        pytest.param(PHONE, False, marks=long),
        pytest.param(DESKTOP, True, marks=long),
    ],
)
def test_every_page_tells_what_it_should_fits_the_screen_and_can_be_used_by_anybody(
    fleet, signed_in, width, dark
):
    tab, faults = signed_in(width, dark), {}
    for name, (path, *words) in pages(fleet).items():
        tab.goto(fleet.url + path)
        shows(tab, *words)
        assert tab.evaluate("[window.ran, document.querySelector('main img, main script')]") == [None, None]
        tab.photograph(name)
        faults[name] = usability_faults(tab)
    assert {name: found for name, found in faults.items() if found} == {}


def confirm(tab, title, *effects):
    shows(tab, "What will happen", *effects)
    tab.photograph(title)
    assert usability_faults(tab) == []
    press(tab, title)
    tab.photograph(f"{title}, confirmed")


def actions_in_history(fleet):
    return [(a["name"], a["ok"]) for a in fleet.run("history", "--json", expect=None).json["actions"]]


@pytest.mark.parametrize("width", WIDTHS_PHONE_IN_CI)
def test_a_memory_is_added_corrected_and_forgotten_and_each_only_once_it_is_confirmed(
    fleet, signed_in, width
):
    tab, main = signed_in(width), fleet.agent("main")
    tab.goto(f"{fleet.url}/memories?agent=main")
    for decision in ("Cancel", "Add the memory"):
        press(tab, "Add a memory")
        tab.get_by_label("What it should remember").fill("The kayak is red.")
        press(tab, "Review")
        shows(tab, "stored for main", "The kayak is red.")
        assert "The kayak is red." not in main.facts()
        press(tab, decision)
        shows(tab, "Cancelled" if decision == "Cancel" else "main now remembers this")
        press(tab, "Close")
    assert "kayak is red" in believed(main, "Which colour is the kayak?")

    press(tab, "The kayak is red.")
    press(tab, "Correct")
    tab.get_by_label("What is true").fill("The kayak is blue.")
    press(tab, "Review")
    confirm(tab, "Correct the memory", "stays in its history")
    press(tab, "See it")
    shows(tab, "The kayak is red.")
    assert "blue" in (now := believed(main, "Which colour is the kayak?")) and "red" not in now

    press(tab, "Forget")
    confirm(tab, "Forget for good", "This goes with it:", "The kayak is red.", "cannot be undone")
    shows(tab, "main has forgotten it")
    assert "kayak" not in recalled(main, "Which colour is the kayak?")
    assert actions_in_history(fleet)[:3] == [("forget", True), ("correct", True), ("add", True)]
    assert files_holding("kayak", fleet.state) == []


@pytest.mark.parametrize("width", WIDTHS)
def test_a_password_is_erased_and_no_page_address_or_record_repeats_it(fleet, signed_in, width):
    tab, secret, seen = signed_in(width), f"Zebra77x{width}", []
    fleet.agent("main").store(f"The router{width} password is {secret}.")
    tab.on("request", lambda request: seen.append(request.url))
    tab.goto(f"{fleet.url}/do/erase")
    tab.get_by_label("The text").fill("the")
    press(tab, "Review")
    shows(tab, "Nothing was changed", "so short or common")
    tab.go_back()
    tab.get_by_label("The text").fill(secret)
    press(tab, "Review")
    confirm(tab, "Erase the text", "atlas: bank: found", "Beyond fleetmem's reach")
    shows(tab, "Under way", "repair window opens")
    shows(tab, "Erased. A second search", seconds=240)
    assert secret not in tab.content() + str(seen) and files_holding(secret, fleet.folder) == []
    assert f"The router{width} password is [erased]." in fleet.agent("main").facts()


@pytest.mark.parametrize("width", WIDTHS_PHONE_IN_CI)
def test_a_parked_write_is_found_from_the_overview_and_dropped_and_then_retried(fleet, signed_in, width):
    said = f"The harbour{width} boat is yellow."
    tab, write = signed_in(width), Agent(fleet.port(), "nobody", "stray").say(said)
    with tab.expect_navigation():
        tab.get_by_role("link", name="2 parked").click()
    tab.get_by_label("Find").fill(f"HARBOUR{width}")
    press(tab, "Find")
    assert "quokka" not in tab.inner_text("main")
    press(tab, said)
    press(tab, "Drop")
    confirm(tab, "Drop the write", said)
    shows(tab, "The write is dropped")
    assert fleet.write(write).state is WriteState.DROPPED

    press(tab, "See it")
    tab.get_by_label("File it under").select_option("main")
    press(tab, "Retry")
    confirm(tab, "Retry the write", "filed under main")
    shows(tab, "Done.")
    assert fleet.ended(write).state is WriteState.STORED and said in fleet.agent("main").facts()
    tab.goto(f"{fleet.url}/writes?q={write['request_id'][:-2]}")
    press(tab, said)
    shows(tab, "stored", "tokens in")


@pytest.mark.parametrize("width", WIDTHS)
def test_a_digest_and_a_backup_show_their_progress_and_a_failure_its_cause(fleet, signed_in, width):
    tab, before = signed_in(width), fleet.report()
    tab.goto(f"{fleet.url}/hosts/atlas")
    press(tab, "Digest")
    confirm(tab, "Digest now", "costs tokens")
    shows(tab, "atlas: digest window opens")
    shows(tab, "Done.", "atlas: ", seconds=240)
    assert (digested := fleet.report()).last_digest.id != before.last_digest.id

    press(tab, "Overview")
    press(tab, "Back up all")
    confirm(tab, "Back up now", "atlas, pi")
    shows(tab, "It failed.", "atlas: done; snapshot", "pi: no node runs there", seconds=240)
    tab.photograph("failed")
    assert usability_faults(tab) == []
    assert fleet.report().last_snapshot_at > digested.last_snapshot_at
    press(tab, "History")
    shows(tab, "Backup on atlas, pi: failed", "Digest on atlas: done", "signed in by link, from 127.0.0.1")


@pytest.mark.parametrize("width", WIDTHS_PHONE_IN_CI)
def test_a_silence_and_a_pause_show_their_reason_and_their_end_and_can_be_ended(fleet, signed_in, width):
    tab = signed_in(width)
    press(tab, "Silence write_parked on atlas")
    tab.get_by_label("Reason").fill(MARKUP)
    press(tab, "Review")
    confirm(tab, "Silence", "For 2 hours, no message is sent about the alert write_parked on atlas")
    press(tab, "Close")
    shows(tab, "Silenced", " UTC. Reason: " + MARKUP)
    press(tab, "End the silence")
    confirm(tab, "End the silence")
    shows(tab, "has ended")
    assert fleet.run("silence", "--json").json["silences"] == []

    tab.goto(f"{fleet.url}/hosts/atlas")
    press(tab, "Pause")
    tab.get_by_label("Reason").fill("a new disk")
    press(tab, "Review")
    confirm(tab, "Pause", "no scheduled digest")
    press(tab, "Close")
    shows(tab, "Paused until", "a new disk")
    press(tab, "Resume")
    confirm(tab, "Resume")
    shows(tab, "atlas is resumed")
    assert [name for name, _ in actions_in_history(fleet)[:4]] == ["resume", "pause", "unsilence", "silence"]


def test_a_number_opens_what_it_counts_and_back_returns_to_each_view(fleet, signed_in):
    tab = signed_in()
    with tab.expect_navigation():
        tab.locator("#host-atlas li", has_text="ops").get_by_role("link", name="memories").click()
    press(tab, "Schema")
    assert "Olaf" not in tab.inner_text("main")
    with tab.expect_navigation():
        tab.get_by_role("link", name="routine").click()
    press(tab, "The boiler colour is green.")
    shows(tab, "What rests on it")
    for words in ("The digest concluded it from", "Memory of ops", "The accountant is Olaf.", "write_parked"):
        tab.go_back()
        shows(tab, words)


def test_older_memories_and_writes_are_on_further_pages(fleet):
    opened, client = open_fleet(fleet.file, fleet.state), Client(fleet.url).signed_in(fleet.state)
    first = memory.list_memories(opened, [], "ops", count=2).found["atlas"]
    rest = client.ask("/memories?agent=ops&before={}_{}".format(*first.next)).text
    listed = {each["id"] for each in fleet.run("memory", "list", "ops", "--json").json["memories"]}
    assert {each for each in listed if each in rest} == listed - {each.id for each in first.memories} != set()

    newest = writes.newest(opened, [], FindWrites(agent="ops", limit=2)).found["atlas"]
    older = client.ask(f"/writes?agent=ops&before={newest.next}").text
    assert "Greta" in older and "Olaf" not in older and "Olaf" in newest.writes[1].excerpt
    assert fleet.told["request_id"] in client.ask("/writes?q=is+olaf").text


def test_without_a_session_no_page_holds_a_memorys_text(fleet):
    client, statuses = Client(fleet.url), {}
    for name, (path, *_) in (pages(fleet) | {"metrics": ("/metrics",)}).items():
        reply = client.ask(path)
        statuses[name] = reply.status
        assert not [word for word in ("olaf", "greta", "boiler", "quokka") if word in reply.text.lower()], (
            name
        )
    is_open = {name for name, status in statuses.items() if status == 200}
    assert is_open == {"overview", "host", "absent-host", "agent", "history", "metrics", "sign-in"}
    assert sum(route.need is Need.LOOPBACK_OR_SESSION for route in ROUTES) == 5


def test_a_link_works_once_and_reaches_the_browser_on_no_command_line(fleet, open_tab, tmp_path):
    opener = tmp_path / "browser"
    opener.write_text(f'#!/bin/sh\necho "$@" > {tmp_path}/arguments\n')
    opener.chmod(0o755)
    usual, fleet.env = fleet.env, fleet.env | {"BROWSER": str(opener), "XDG_RUNTIME_DIR": str(tmp_path)}
    try:
        link = fleet.run("ui").out.strip()
    finally:
        fleet.env = usual
    token, opened = link.partition("#")[2], (tmp_path / "arguments").read_text().strip()
    assert token not in opened and files_holding(token, fleet.folder) == []
    first, second = open_tab(), open_tab()
    first.goto(opened)
    shows(first, "Sign out")
    second.goto(link)
    shows(second, "That link has been used")
    press(first, "Sign out")
    first.goto(f"{fleet.url}/memories")
    shows(first, "need a sign-in")
