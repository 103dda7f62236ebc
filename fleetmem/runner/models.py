"""Every model call goes to the meter, says whose it is, and has its answer checked."""

import functools
import socket
import ssl
import threading
from typing import Any
from urllib.parse import urlsplit

import openai

from . import answers
from .activity import Activity, FaultSource, Stage, current, note_fault, stage
from .errors import FaultError
from .settings import RunnerSettings
from .substance import refuse_placeholders


def _check_vectors(response: Any, asked: int, dims: int) -> None:
    # Checked here so that no cache keeps a wrong vector, and an empty collection does not adopt its width.
    vectors = [item.embedding for item in (response.parse() if hasattr(response, "parse") else response).data]
    if len(vectors) != asked:
        raise FaultError(f"the embedder returned {len(vectors)} vectors for {asked} texts")
    for vector in vectors:
        if len(vector) != dims:
            raise FaultError(f"the embedder returned {len(vector)} dimensions, not {dims}")


def _check_answer(response: Any, body: dict[str, Any], activity: Activity) -> None:
    choice = response.choices[0]
    text = choice.message.content or ""
    answer: Any
    try:
        if choice.finish_reason in ("length", "content_filter"):
            raise FaultError(f"was cut short ({choice.finish_reason})")
        if stage.get() is Stage.EXTRACT:
            answer = answers.read_extraction(text)
        elif stage.get() is Stage.RECONCILE:
            answer = answers.read_reconciliation(text, "".join(m["content"] for m in body["messages"]))
            activity.aimed_at.update(target for op in answer for target in answers.targets_of(op))
        elif stage.get() is Stage.DIGEST:
            answer = answers.read_digest(text)
            activity.digest_ops += sum(op["op"] != "skip_fact" for op in answer)
        else:
            return
        refuse_placeholders(answer)
    except FaultError as error:
        raise FaultError(f"the model's {stage.get()} answer {error}") from None
    choice.message.content = answers.plainly(answer)


class _MeterClient(openai.AsyncOpenAI):
    dims: int

    async def post(self, path: str, **request: Any) -> Any:
        activity, body, embedding = current.get(), request["body"], path.endswith("embeddings")
        options = request["options"] = dict(request.get("options", {}))
        options["timeout"] = None  # the meter's are the ones that count
        # The meter adds the user's headers. Those kept here tell the client library how to return the reply.
        given = options.get("headers") or {}
        headers = options["headers"] = {
            name: given[name] for name in given if name.startswith("X-Stainless-")
        }
        if activity and activity.attempt_id:
            headers["X-Fleetmem-Attempt"] = activity.attempt_id
            if not embedding:
                headers["X-Fleetmem-Stage"] = stage.get().value
        try:
            response = await super().post(path, **request)
            if embedding:
                _check_vectors(response, len(body["input"]), self.dims)
            elif activity:
                _check_answer(response, body, activity)
        except FaultError as error:
            note_fault(FaultSource.MODEL, str(error))
            raise
        except Exception as error:
            # A gateway's error may quote the prompt, so only its status is told.
            why = f"HTTP {error.status_code}" if hasattr(error, "status_code") else type(error).__name__
            note_fault(
                FaultSource.MODEL, f"the {'embedder' if embedding else stage.get()} call failed ({why})"
            )
            raise
        return response

    async def close(self) -> None:
        """It is shared, so one caller's failure must not close it under the others."""


def route_model_calls(settings: RunnerSettings) -> None:
    """1.x builds a client for each call, which costs more than the call. Give each thread one for good."""
    unused_tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # saves loading the system's certificates
    clients = threading.local()

    def client_of_this_thread(**_: Any) -> _MeterClient:
        if not hasattr(clients, "client"):
            clients.client = _MeterClient(
                api_key=settings.meter_token,
                base_url=settings.meter_url,
                max_retries=0,
                http_client=openai.DefaultAsyncHttpxClient(verify=unused_tls, trust_env=False),
            )
            clients.client.dims = settings.dims
        client: _MeterClient = clients.client
        return client

    library: Any = openai
    library.AsyncOpenAI = client_of_this_thread
    library.OpenAI = functools.partial(openai.OpenAI, max_retries=0)
    first = client_of_this_thread()
    _ = first.chat.completions, first.embeddings.with_raw_response  # these import what they need


def refuse_other_connections(*urls: str | None) -> None:
    """Chroma and some of Hy-Memory's optional parts download models when first used."""
    allowed = {
        (url.hostname, url.port or (443 if url.scheme == "https" else 80))
        for url in map(urlsplit, filter(None, urls))
    }
    library: Any = socket
    connect, resolve = socket.socket.connect, socket.getaddrinfo

    def require_allowed(host: Any, port: Any) -> None:
        if (host.decode() if isinstance(host, bytes) else host, port) not in allowed:
            raise PermissionError("the runner connects to nothing but the meter and its store")

    def connect_if_allowed(self: socket.socket, address: Any) -> None:
        require_allowed(*address[:2])
        connect(self, address)

    def resolve_if_allowed(host: Any, port: Any, *args: Any, **kwargs: Any) -> Any:
        require_allowed(host, port)
        found = resolve(host, port, *args, **kwargs)
        allowed.update((str(address[0]), port) for *_, address in found)
        return found

    library.socket.connect, library.getaddrinfo = connect_if_allowed, resolve_if_allowed
