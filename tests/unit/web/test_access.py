"""The console's guards, over real HTTP on loopback."""

import json
import time
from contextlib import ExitStack

import pytest

from fleetmem.errors import BadInputError, FleetmemError
from fleetmem.inventory.load import load_inventory
from fleetmem.operations import history, sign_in, silence
from fleetmem.web.access import GUESSES_WITHIN, MOST_GUESSES, Guesses, Need
from fleetmem.web.pages.actions import PLANS
from fleetmem.web.routes import ROUTES
from fleetmem.web.server import serve_console
from tests.support.console import Client
from tests.support.waiting import wait_until

PASSWORD, REFERENCE = "correct horse bättery", "vault:secret/console#password"
REMOTE = {"password": REFERENCE, "listen": ["127.0.0.2"], "url": "https://Fleet.example:443"}
SILENCE = {"alert": "all", "for": "2 hours"}


@pytest.fixture
def served(simulate):
    sim = simulate(start=time.time())
    sim.keys["console"], sim.vault[REFERENCE] = dict(REMOTE), PASSWORD
    sim.write_inventory()
    sim.passes(1, every=0)
    with ExitStack() as stack:
        sim.url = stack.enter_context(serve_console(sim.daemon, 0))
        sim.remote = sim.url.replace("127.0.0.1", "127.0.0.2")
        Client(sim.url).ask("/static/icon.svg")
        yield sim


def paths(route):
    path = route.path.replace("{host}", "atlas").replace("{agent}", "ops-atlas").replace("{id}", "abc")
    return [path.replace("{action}", name) for name in PLANS] if "{action}" in path else [path]


def statuses(client, routes):
    return {client.ask(p, SILENCE if r.method == "POST" else None).status for r in routes for p in paths(r)}


def test_on_loopback_only_the_status_is_open_and_on_any_other_address_or_name_nothing(served):
    status = [route for route in ROUTES if route.need is Need.LOOPBACK_OR_SESSION]
    guarded = [route for route in ROUTES if route.need is Need.SESSION]
    assert {route.path for route in ROUTES if route.need is Need.NOTHING} == {"/sign-in", "/static/{name:.+}"}
    assert statuses(Client(served.url), status) == {200}
    port = served.url.split(":")[2].strip("/")
    for client in (Client(served.url), Client(served.url, Cookie=f"fleetmem-{port}=made-up")):
        assert statuses(client, guarded) == {401}
    for client in (
        Client(served.remote),
        Client(served.remote, Host="localhost"),
        Client(served.url, Host="fleet.example"),
    ):
        assert statuses(client, status + guarded) == {401}
        assert "atlas" not in client.ask("/sign-in").text
    assert statuses(Client(served.remote).signed_in(served.state_folder), status) == {200}


@pytest.mark.parametrize("name", ["localhost.example", "127.0.0.1.example", "fleet.example.example", "[", ""])
def test_a_name_that_another_site_points_here_is_refused_even_with_a_session(served, name):
    assert Client(served.url).signed_in(served.state_folder).ask("/", Host=name).status == 403


def test_a_form_needs_the_consoles_own_origin_and_its_sessions_token_and_acts_once(served):
    client, other = (Client(served.url).signed_in(served.state_folder) for _ in range(2))
    token = {"form_token": client.form_token()}
    job = client.ask("/do/silence", SILENCE | token).headers["Location"]
    for origin in ("http://127.0.0.1:1", "http://evil.example", "null", None):
        assert client.ask(job, {"confirm": 1} | token, Origin=origin).status == 403
    for wrong in ("", "ä", other.form_token()):
        assert client.ask(job, {"confirm": 1, "form_token": wrong}).status == 403
    assert client.ask(f"{job}?confirm=1&form_token={token['form_token']}").status == 200
    assert silence.in_force(served.state_folder) == []

    assert [client.ask(job, {"confirm": 1} | token).status for _ in range(2)] == [303, 303]
    wait_until(lambda: "Done." in client.ask(job).text, "the action's end")
    assert (
        len(silence.in_force(served.state_folder))
        == len(history.recorded(served.state_folder, 0).actions)
        == 1
    )


def test_behind_a_proxy_the_password_opens_a_session_that_ends_when_it_is_changed(served):
    client = Client(served.remote, Origin="https://fleet.example")
    reply = client.ask("/sign-in", {"password": PASSWORD, "next": "//evil.example"})
    assert reply.headers["Location"] == "/" and client.ask("/").status == 200
    assert all(word in reply.headers["Set-Cookie"] for word in ("HttpOnly", "Secure", "SameSite=Lax"))
    stored = (served.state_folder / "controller.db").read_bytes()
    assert (
        PASSWORD.encode() not in stored and client.headers["Cookie"].partition("=")[2].encode() not in stored
    )
    served.vault[REFERENCE] = "short"
    served.passes(1, every=0)
    assert client.ask("/").status == 401
    assert client.ask("/sign-in", {"password": "short"}).status == 503 and "fewer than 12" in served.told[-1]


def test_after_ten_wrong_passwords_even_the_right_one_waits_and_a_session_goes_on(served):
    client, owner = Client(served.remote), Client(served.remote).signed_in(served.state_folder)
    assert {client.ask("/sign-in", {"password": f"guess {n}"}).status for n in range(MOST_GUESSES)} == {401}
    assert client.ask("/sign-in", {"password": PASSWORD}).status == 429 and "guess" not in str(served.told)
    assert owner.ask("/").status == 200
    assert sign_in.end_all_sessions(served.state_folder) == 1 and owner.ask("/").status == 401


def test_guesses_are_allowed_again_in_time():
    guesses = Guesses()
    assert [guesses.take(0) for _ in range(MOST_GUESSES + 1)][-2:] == [0, GUESSES_WITHIN]
    assert guesses.take(GUESSES_WITHIN) == 0


def test_a_link_and_a_session_run_out(served, monkeypatch):
    with pytest.raises(FleetmemError, match="No controller is running"):
        sign_in.new_link(served.state_folder)
    monkeypatch.setattr(sign_in, "controller_is_running", lambda _: True)
    with pytest.raises(FleetmemError, match="--no-page"):
        sign_in.new_link(served.state_folder)
    sign_in.announce(served.state_folder, served.url)
    for lasts in ("LINK_LASTS", "SESSION_LASTS"):
        monkeypatch.setattr(sign_in, lasts, -1)
    assert (
        Client(served.url)
        .ask("/sign-in", {"link": sign_in.new_link(served.state_folder).split("#")[1]})
        .status
        == 401
    )
    assert Client(served.url).signed_in(served.state_folder).ask("/memories").status == 401


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/static/..%2Fserver.py", 404),
        ("/hosts/nas", 404),
        ("/hosts/atlas?range=1y", 400),
        ("/history?day=yesterday", 400),
        ("/history?skip=%C2%B2", 400),
        ("/memories?before=1", 400),
        ("/writes?agent=nobody", 400),
        ("/actions/gone", 404),
    ],
)
def test_an_odd_address_gets_a_page_that_says_why_under_the_same_policy(served, path, status):
    reply = Client(served.url).signed_in(served.state_folder).ask(path)
    assert reply.status == status and "Go to the overview" in reply.text
    assert "default-src 'none'" in reply.headers["Content-Security-Policy"]


def test_a_port_or_an_address_that_is_taken_is_told_of(served):
    port = int(served.url.split(":")[2].strip("/"))
    with pytest.raises(FleetmemError, match=f"port {port}.*--port"), serve_console(served.daemon, port):
        pass
    served.keys["console"]["listen"] = ["192.0.2.1"]  # binding sends nothing
    served.write_inventory()
    served.passes(1, every=0)
    wait_until(lambda: "cannot listen on 192.0.2.1" in Client(served.url).ask("/").text, "the headline")
    with pytest.raises(ConnectionRefusedError):
        Client(served.remote).ask("/")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"password": "hunter2hunter2"}, "literal secret is refused"),
        ({"url": "https://fleet.example"}, "needs `listen`"),
        (REMOTE | {"url": "https://home.example/fleet"}, "below a path"),
        ({"listen": ["0.0.0.0"]}, "every network"),
    ],
)
def test_keys_that_would_leave_the_console_open_or_broken_are_refused(simulate, keys, words):
    sim = simulate()
    sim.inventory_file.write_text(json.dumps(sim.keys | {"console": keys}))
    with pytest.raises(BadInputError, match=words) as refusal:
        load_inventory(sim.inventory_file)
    assert "hunter2" not in str(refusal.value)
