"""Debian's Chromium, driven by Playwright, and axe. The browser can reach nothing but loopback."""

import functools
import os
import tarfile
from contextlib import ExitStack, contextmanager

import pytest

from tests.support.tools import apt_program, built_once, run_installer, unavailable

DESKTOP, TABLET, PHONE = 1280, 920, 360
AXE = "axe-core@4.14.1"
_FLAGS = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.*"]
_SERIOUS = """async () => (await axe.run()).violations
    .filter((found) => ["serious", "critical"].includes(found.impact))
    .map((found) => `${found.id}: ${found.nodes.map((node) => node.html + node.failureSummary).slice(0, 2)}`)"""
_OVERFLOWING = """() => [...document.querySelectorAll("header *, main *")]
    .filter((each) => each.getBoundingClientRect().right > innerWidth + 1).map((each) => each.outerHTML.slice(0, 90))"""
_WATCH_FOCUS = """() => {
    const controls = document.querySelectorAll("a, button, input, select, textarea, [data-plot]");
    window.unreached = new Set([...controls].filter((each) => each.checkVisibility()));
    addEventListener("focusin", (event) => unreached.delete(event.target));
    return unreached.size;
}"""


@contextmanager
def running_browser():
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        unavailable("Playwright is not installed for this Python")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=apt_program("chromium"), args=_FLAGS, chromium_sandbox=os.geteuid() != 0
        )


@pytest.fixture(scope="module")
def browser():
    with running_browser() as running:
        yield running


@contextmanager
def new_tab(browser, width=DESKTOP, dark=False):
    """It fails if a script throws, the page's policy is broken, or anything is asked of another server."""
    with browser.new_context(
        viewport={"width": width, "height": 800},
        color_scheme="dark" if dark else "light",
        has_touch=width == PHONE,
        permissions=["clipboard-read", "clipboard-write"],
    ) as context:
        context.set_default_timeout(60_000)
        tab, faults = context.new_page(), []
        tab.on("pageerror", lambda error: faults.append(error.stack))
        tab.on("console", lambda line: faults.append(line.text) if "Content Security" in line.text else None)
        tab.on(
            "request",
            lambda r: None if r.url.startswith(("http://127.0.0.", "file:")) else faults.append(r.url),
        )
        yield tab
        assert faults == []


@pytest.fixture
def open_tab(browser):
    with ExitStack() as tabs:
        yield lambda *options: tabs.enter_context(new_tab(browser, *options))


@functools.cache
def _axe():
    def build(folder):
        folder.mkdir()
        run_installer(AXE, apt_program("npm"), "pack", "--silent", "--pack-destination", folder, AXE)
        with tarfile.open(next(folder.glob("*.tgz"))) as package:
            (folder / "axe.js").write_bytes(package.extractfile("package/axe.min.js").read())

    return (built_once(AXE, build) / "axe.js").read_text()


def usability_faults(tab):
    """What axe calls serious, what lies beyond the screen's edge, and what the Tab key does not reach."""
    tab.evaluate(_axe())
    faults = tab.evaluate(_SERIOUS) + tab.evaluate(_OVERFLOWING)
    for _ in range(tab.evaluate(_WATCH_FOCUS) + 2):
        tab.keyboard.press("Tab")
    return faults + tab.evaluate(
        "[...unreached].filter((each) => each.isConnected).map((each) => each.outerHTML)"
    )


def shows(tab, *texts, seconds=30):
    """Waits until a reader can see each of them."""
    from playwright.sync_api import expect

    for text in texts:
        expect(tab.locator("body")).to_contain_text(text, use_inner_text=True, timeout=1000 * seconds)


def press(tab, name):
    """A button or a link, and waits for the page that it leads to."""
    with tab.expect_navigation():
        tab.get_by_role("button", name=name, exact=True).or_(
            tab.get_by_role("link", name=name, exact=True)
        ).first.click()
