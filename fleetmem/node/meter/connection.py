"""Posts to a gateway as the inventory says: with its key and headers, through its proxy, trusting its CA."""

import os
import ssl
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from fleetmem.node.meter.answers import Blame, Failure
from fleetmem.protocol.spec import METERS_HEADERS, NO_KEY, REFERENCE_PREFIXES, ModelKind, SidecarSpec

ReadSecret = Callable[[str], str | None]  # by its reference

_ROUTES = {"llm": "chat/completions", "embedder": "embeddings"}
_CONNECT_TIMEOUT = 10.0


@dataclass(frozen=True)
class GatewayResponse:
    status: int
    body: bytes = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)


class _UnusableSecretError(Exception):
    def __init__(self, reference: str, problem: str) -> None:
        self.failure = Failure(
            Blame.OUTAGE, f"{reference} {problem}", fix="Correct the secret, then run `fleetmem apply`."
        )


class Connection:
    def __init__(
        self, session: aiohttp.ClientSession, sidecar: SidecarSpec, kind: ModelKind, secret: ReadSecret
    ) -> None:
        self._session = session
        self._spec = sidecar.model(kind)
        self._key = f"sidecar.{kind}"
        self._url = f"{self._spec.base_url.rstrip('/')}/{_ROUTES[kind]}"
        self._secret = secret
        self._timeout = sidecar.timeout(kind)
        self._extra_headers = sidecar.extra(kind, "HEADERS")
        self._tls = _trusting(self._spec.ca_pem) if self._spec.ca_pem else None

    async def post(self, request: Mapping[str, Any]) -> GatewayResponse | Failure:
        try:
            async with self._session.post(
                self._url,
                json=request,
                headers=self._headers(),
                proxy=self._proxy(),
                ssl=self._tls or True,
                allow_redirects=False,  # the headers would go along to wherever it points
                timeout=aiohttp.ClientTimeout(total=self._timeout, sock_connect=_CONNECT_TIMEOUT),
            ) as response:
                return GatewayResponse(response.status, await response.read(), response.headers)
        except _UnusableSecretError as error:
            return error.failure
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            return self._failure(error)

    def doubting_proxy(self, failure: Failure) -> Failure:
        """For an error page that is no JSON. Without TLS, a proxy's own looks just like the gateway's."""
        if not (self._spec.proxy and self._url.startswith("http:")):
            return failure
        return replace(failure, fix=f"This may be the proxy's answer. {self._check_proxy}")

    @property
    def _check_proxy(self) -> str:
        return f"Check {self._key}.proxy, its credentials, and that it can reach {self._spec.base_url}."

    def _headers(self) -> dict[str, str]:
        """Secrets are read for each call, so a rotated one counts at once."""
        key = self._reveal(self._spec.api_key)
        headers = [
            *([] if key == NO_KEY else [("Authorization", f"Bearer {key}")]),
            *((name, str(value)) for name, value in self._extra_headers.items()),
            *((name, self._value(value)) for name, value in self._spec.headers.items()),
        ]
        last = {name.lower(): (name, value) for name, value in headers}
        return dict(header for name, header in last.items() if name not in METERS_HEADERS)

    def _proxy(self) -> str | None:
        if self._spec.proxy is None:
            return None
        url = self._value(self._spec.proxy)
        if not _is_proxy_url(url):
            problem = "is not a URL like http://USER:PASSWORD@HOST:PORT, with the password percent-encoded"
            raise _UnusableSecretError(self._spec.proxy, problem)
        return url

    def _value(self, given: str) -> str:
        return self._reveal(given) if given.startswith(REFERENCE_PREFIXES) else given

    def _reveal(self, reference: str) -> str:
        value = NO_KEY if reference == NO_KEY else self._secret(reference)
        if value is None or not value.isprintable():  # a line break would start another header
            raise _UnusableSecretError(reference, "is missing, or holds a control character")
        return value

    def _unreachable(self, cause: str) -> Failure:
        if self._spec.proxy:
            return Failure(Blame.OUTAGE, f"the proxy cannot be reached ({cause})", fix=self._check_proxy)
        return Failure(Blame.OUTAGE, f"the gateway cannot be reached ({cause})")

    def _failure(self, error: Exception) -> Failure:
        """An error's own text would show the request's headers, or the proxy's password."""
        kind = type(error).__name__
        if isinstance(error, aiohttp.ClientHttpProxyError):
            return Failure(Blame.OUTAGE, f"the proxy answered {error.status}", fix=self._check_proxy)
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            why = getattr(error.certificate_error, "verify_message", kind)
            fix = f"Correct the certificate, or name the authority that signed it in {self._key}.ca_file."
            return Failure(Blame.OUTAGE, f"the gateway's TLS was refused ({why})", fix=fix)
        if isinstance(error, aiohttp.ClientSSLError):
            fix = f"Check that {self._spec.base_url} speaks TLS."
            return Failure(Blame.OUTAGE, f"the gateway's TLS was refused ({kind})", fix=fix)
        if isinstance(error, aiohttp.ClientConnectorError):
            known = error.errno and error.errno > 0
            return self._unreachable(os.strerror(error.errno or 0) if known else "its name does not resolve")
        if isinstance(error, aiohttp.ConnectionTimeoutError):
            return self._unreachable("connecting timed out")
        if isinstance(error, TimeoutError):
            fix = f"If the model is only slow, raise {self._key}.timeout, which is {self._timeout:g}s."
            return Failure(Blame.UNCLEAR, "the gateway did not answer in time", fix=fix)
        if isinstance(error, ValueError):
            fix = f"Check the headers and the proxy of {self._key} for a character that HTTP does not allow."
            return Failure(Blame.OUTAGE, f"the request cannot be sent ({kind})", fix=fix)
        return Failure(Blame.UNCLEAR, f"the gateway dropped the connection ({kind})")


def _is_proxy_url(text: str) -> bool:
    try:
        url = urlsplit(text.rstrip("/"))
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0 and not any(url[2:])
    except ValueError:
        return False


def _trusting(pem: str) -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.load_verify_locations(cadata=pem)
    # As curl does, and alike on every Python: the file may hold an intermediate, or a home-made root.
    context.verify_flags = ssl.VERIFY_X509_TRUSTED_FIRST | ssl.VERIFY_X509_PARTIAL_CHAIN
    return context
