"""The console in real Chromium over simulated nodes: a week of plots, and what happens while a page is open."""

import threading
import time

import pytest

from fleetmem.daemon.state.state import Pause
from fleetmem.web.server import serve_console
from tests.support.browser import DESKTOP, PHONE, TABLET, press, shows, usability_faults
from tests.support.console import MARKUP, Client
from tests.support.monitoring import fetch, promtool
from tests.support.simulation import sicken
from tests.support.waiting import wait_until

PASSWORD = "correct horse battery"
IN_VIEW = (
    "(each) => each.getBoundingClientRect().top >= 0 && each.getBoundingClientRect().bottom < innerHeight"
)


@pytest.mark.parametrize(("width", "dark"), [(TABLET, False), (PHONE, True)])
def test_an_open_page_follows_the_fleet_and_keeps_its_selection_and_its_scroll(
    after_a_week, open_tab, tmp_path, width, dark
):
    sim, tab = after_a_week, open_tab(width, dark)
    with serve_console(sim.daemon, 0) as url:
        sim.catch_up()
        tab.goto(url)
        shows(tab, "All is well", "price units")
        assert tab.locator(".digests .pass").count() >= 3 * 6
        tab.screenshot(path=tmp_path / "healthy.png", full_page=True)
        heading = tab.get_by_role("heading", name="Cost of the last 7 days")
        heading.scroll_into_view_if_needed()
        heading.select_text()
        scrolled = tab.evaluate("scrollY")

        sicken(sim)
        shows(tab, "and 2 more things to look at", "Drift on nas")
        assert tab.evaluate("String(getSelection())") == "Cost of the last 7 days"
        assert 0 < scrolled <= tab.evaluate("scrollY") and "out of date" not in tab.inner_text("body")
        tab.get_by_role("button", name="Copy fleetmem alerts rebaseline atlas").click()
        wait_until(
            lambda: tab.evaluate("navigator.clipboard.readText()") == "fleetmem alerts rebaseline atlas",
            "a copy",
        )
        tab.screenshot(path=tmp_path / "sick.png", full_page=True)
        assert usability_faults(tab) == []


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_a_plot_tells_its_values_to_a_mouse_a_finger_and_a_key_and_one_slow_write_flattens_nothing(
    after_a_week, open_tab, tmp_path, width
):
    sim, tab = after_a_week, open_tab(width, width == PHONE)
    sim.nodes["atlas"].writes(600)
    with serve_console(sim.daemon, 0) as url:
        sim.catch_up()
        tab.goto(f"{url}hosts/atlas")
        press(tab, "7 days")
        assert tab.locator(".plot canvas").count() == 5
        tab.screenshot(path=tmp_path / "week.png", full_page=True)
        plot, legend = tab.locator("#drawing-writes"), tab.locator("#drawing-writes .u-legend")
        latest, area = legend.inner_text(), plot.locator(".u-over")
        (area.tap if width == PHONE else area.hover)()
        wait_until(lambda: legend.inner_text() != latest, "the values in the middle")

        plot.press("Home")
        seen, heights = [], []
        for _ in range(24):
            plot.press("ArrowRight")
            seen.append(legend.inner_text())
            heights += (
                [box["y"]] if (box := plot.locator(".u-cursor-pt").bounding_box()) and box["y"] > 0 else []
            )
        assert len(set(seen)) == 24 and any("digest: digested" in words for words in seen)
        assert max(heights) - min(heights) > area.bounding_box()["height"] / 10
        tab.go_back()
        assert tab.locator("[aria-current=true]").inner_text() == "24 hours"


def test_a_page_that_is_out_of_date_says_why_and_what_to_do_wherever_it_is_scrolled_to(
    simulate, open_tab, tmp_path
):
    sim, tab = (
        simulate("atlas", "nas", "pi", start=time.time() - 8, alerts={"interval": "1s"}),
        open_tab(PHONE),
    )
    with serve_console(sim.daemon, 0) as url:
        tab.goto(url)
        shows(tab, "Taking the first look")
        sim.catch_up()
        shows(tab, "All is well")
        tab.get_by_role("heading", name="of the last 7 days").scroll_into_view_if_needed()
        sim.passes(1, every=-60)
        shows(tab, "has finished no pass", "Read its log")
        sim.catch_up()
        shows(tab, "All is well")
    shows(tab, "The controller does not answer", "Check your connection")
    assert "All is well" not in tab.inner_text("body") + tab.title()
    assert tab.evaluate("scrollY") > 0 and tab.locator("#no-answer").evaluate(IN_VIEW)
    tab.screenshot(path=tmp_path / "stale.png")
    assert usability_faults(tab) == []


def test_a_phone_signs_in_with_the_password_and_is_told_while_a_page_loads(simulate, open_tab, tmp_path):
    sim, tab, answer = simulate(start=time.time()), open_tab(PHONE), threading.Event()
    sim.keys["console"], sim.vault["env:WORD"] = {"password": "env:WORD", "listen": ["127.0.0.2"]}, PASSWORD
    sim.write_inventory()
    sim.catch_up()
    with serve_console(sim.daemon, 0) as url:
        Client(url).ask("/")
        tab.goto(url.replace("127.0.0.1", "127.0.0.2") + "hosts/atlas?range=7d")
        for typed, words in (("wrong", "That is not the password"), (PASSWORD, "Write time")):
            assert usability_faults(tab) == []
            tab.screenshot(path=tmp_path / "sign-in.png")
            tab.get_by_label("Password").fill(typed)
            press(tab, "Sign in")
            shows(tab, words)
        assert tab.url.endswith("hosts/atlas?range=7d")

        # No script can be run in a page that is being left, so the page itself reports its banner.
        sim.daemon.secret = lambda _: answer.wait(60) and PASSWORD
        tab.on("console", lambda line: answer.set() if line.text.startswith("Loading.") else None)
        tab.evaluate("setInterval(() => loading.hidden || console.log(loading.innerText), 50)")
        press(tab, "History")
        assert answer.is_set()


def test_markup_in_a_name_or_an_error_stays_text(simulate, open_tab):
    sim, tab = simulate("atlas", "pi", start=time.time() - 86400), open_tab()
    atlas = sim.nodes["atlas"]
    agent = atlas.spec.agents[0].model_copy(update={"name": MARKUP})
    atlas.spec = atlas.spec.model_copy(update={"agents": (agent,)})
    atlas.change("runner", llm_model=MARKUP)
    sim.now += 86000
    atlas.digest_error = sim.nodes["pi"].unreachable = MARKUP
    atlas.digest()
    sim.state.pauses.put(Pause(until=sim.now + 3600, reason=MARKUP), "pi")
    sim.passes()
    sim.catch_up()
    with serve_console(sim.daemon, 0) as url:
        for path, times in (("", 6), ("hosts/atlas", 4), ("hosts/pi", 2), ("history", 1)):
            tab.goto(url + path)
            assert tab.inner_text("main").count(MARKUP) >= times
            assert tab.evaluate("[window.ran, document.querySelector('main img, main script')]") == [
                None,
                None,
            ]
        promtool("check", "metrics", input=fetch(url + "metrics"))
