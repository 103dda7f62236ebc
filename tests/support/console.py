"""The console without a browser."""

import html
import http.client
import re
from contextlib import closing, contextmanager
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

from fleetmem.operations import sign_in
from fleetmem.web.actions.jobs import Jobs
from fleetmem.web.render import render
from fleetmem.web.visit import Console, Visit
from tests.support.waiting import wait_until

MARKUP = '"><img src=x onerror="window.ran=1"></title></textarea><script>window.ran=1</script>`<b>'


def words_of(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", page)).split())


def page_of(sim, answer, **values):
    """What a page function gives at the simulation's own time."""
    console = Console(sim.daemon, Jobs(sim.state_folder, print, print))
    visit = Visit(console, sim.daemon.fleet_view, sim.now, "/", values)
    return visit, answer(visit)


def text_of(sim, answer, **values):
    return words_of(render(*page_of(sim, answer, **values)))


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str


class Client:
    """It keeps its cookie, and sends what a browser on the console's own page would, unless told otherwise."""

    def __init__(self, url, **headers):
        self.server, self.headers = urlsplit(url).netloc, headers

    def ask(self, path, form=None, **headers):
        usual = {"Origin": f"http://{self.server}", "Content-Type": "application/x-www-form-urlencoded"}
        sent = {name: value for name, value in (usual | self.headers | headers).items() if value is not None}
        with closing(http.client.HTTPConnection(self.server, timeout=120)) as connection:
            connection.request("GET" if form is None else "POST", path, form and urlencode(form), sent)
            reply = connection.getresponse()
            if cookie := reply.headers["Set-Cookie"]:
                self.headers["Cookie"] = cookie.partition(";")[0]
            return Reply(reply.status, reply.headers, reply.read().decode())

    def signed_in(self, state_folder):
        self.headers["Cookie"] = (
            f"fleetmem-{self.server.rpartition(':')[2]}={sign_in.open_session(state_folder)}"
        )
        return self

    def form_token(self):
        return re.search(r'name="form_token" value="(\w+)"', self.ask("/sign-in").text)[1]


@contextmanager
def running_controller(fleet):
    """`fleetmem run` on a real fleet. Yields the console's URL, and the process."""
    log = fleet.folder / "controller.log"
    with log.open("w") as output:
        process = fleet.start("run", "--port", 0, stdout=output, stderr=output)
    try:
        yield (
            wait_until(lambda: re.search(r"status page is at (\S+)/", log.read_text()), "the console")[1],
            process,
        )
    finally:
        process.terminate()
        code = process.wait(120)
        print(text := log.read_text())
    assert code == 0 and "Traceback" not in text and "failed" not in text.replace("digest_failed", "")
