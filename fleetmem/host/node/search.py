"""Searches the sidecar's port from the host itself, which is all that can reach it."""

import contextlib
import http.client
import json
import time
from typing import Any, TypedDict

from fleetmem.host.system.secrets import read_secret


class SearchAnswer(TypedDict, total=False):
    """The `reply` and its `seconds`, or the `trouble`."""

    reply: Any  # whatever JSON the port gave
    seconds: float
    trouble: str


def search(
    port: int, searches: list[dict[str, Any]], timeout: float, tokens: list[dict[str, str]] | None = None
) -> list[SearchAnswer]:
    """`tokens` has an entry for each search: its agent's `value`, the `file` that holds that, or neither."""
    answers: list[SearchAnswer] = []
    for body, given in zip(searches, tokens or [{}] * len(searches), strict=True):
        token = read_secret(given["file"]) if "file" in given else given.get("value")
        try:
            answers.append(_ask(port, body, token, timeout))
        except TimeoutError:  # the rest would each wait as long
            silence: SearchAnswer = {"trouble": f"port {port} did not answer a search within {timeout:.0f} s"}
            return answers + [silence] * (len(searches) - len(answers))
        except ConnectionRefusedError:
            answers.append({"trouble": f"nothing listens on port {port}"})
        except (OSError, http.client.HTTPException, ValueError) as error:
            answers.append({"trouble": f"port {port} gave no readable answer ({type(error).__name__})"})
    return answers


def _ask(port: int, body: dict[str, Any], token: str | None, timeout: float) -> SearchAnswer:
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
    started = time.monotonic()
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=timeout)) as connection:
        connection.request("POST", "/api/v1/search", json.dumps(body), headers)
        response = connection.getresponse()
        content = response.read()
    seconds = time.monotonic() - started
    if response.status != 200:
        return {"trouble": f"the search was answered with HTTP {response.status}"}
    return {"reply": json.loads(content), "seconds": seconds}
