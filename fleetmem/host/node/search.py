"""Searches the sidecar's port from the host itself, which is all that can reach it."""

import contextlib
import http.client
import json
import time
from typing import Any, TypedDict


class SearchAnswer(TypedDict, total=False):
    """The `reply` and its `seconds`, or the `trouble`."""

    reply: Any  # whatever JSON the port gave
    seconds: float
    trouble: str


def search(port: int, searches: list[dict[str, Any]], timeout: float) -> list[SearchAnswer]:
    answers: list[SearchAnswer] = []
    for body in searches:
        try:
            answers.append(_ask(port, body, timeout))
        except TimeoutError:  # the rest would each wait as long
            silence: SearchAnswer = {"trouble": f"port {port} did not answer a search within {timeout:.0f} s"}
            return answers + [silence] * (len(searches) - len(answers))
        except ConnectionRefusedError:
            answers.append({"trouble": f"nothing listens on port {port}"})
        except (OSError, http.client.HTTPException, ValueError) as error:
            answers.append({"trouble": f"port {port} gave no readable answer ({type(error).__name__})"})
    return answers


def _ask(port: int, body: dict[str, Any], timeout: float) -> SearchAnswer:
    started = time.monotonic()
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=timeout)) as connection:
        connection.request("POST", "/api/v1/search", json.dumps(body), {"Content-Type": "application/json"})
        response = connection.getresponse()
        content = response.read()
    seconds = time.monotonic() - started
    if response.status != 200:
        return {"trouble": f"the search was answered with HTTP {response.status}"}
    return {"reply": json.loads(content), "seconds": seconds}
