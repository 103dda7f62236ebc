"""The values that say how to reach a gateway: headers, a proxy and a certificate authority."""

import re
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator

from fleetmem.inventory.problems import closest, looks_like_secret
from fleetmem.inventory.values import ControllerPath, Line, is_http_url
from fleetmem.protocol.spec import HEADER_NAME, METERS_HEADERS
from fleetmem.secrets.reference import FORMS, Source, is_reference, parse_reference

NO_PROXY = "none"
_CARRIES_A_SECRET = re.compile(r"(?i)(.*[-_])?(auth|authorization|(api)?key|token|secret|password|cookie)")
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----([A-Za-z0-9+/=\s]+)-----END CERTIFICATE-----")
_LARGEST_BUNDLE = 400_000  # bytes. A spec carries it twice, and a node reads a request of up to 1 MiB.


def _header_name(name: str) -> str:
    if not HEADER_NAME.fullmatch(name) or looks_like_secret(name):
        raise ValueError("not a header's name. Write `Name: value`, with letters, digits and dashes.")
    if name.lower() == "proxy-authorization":
        raise ValueError("this would reach the gateway. Give the proxy's credentials through `proxy`.")
    if name.lower() in METERS_HEADERS:
        raise ValueError("fleetmem sets this header itself. Remove it.")
    return name


def header_problem(name: str, value: str) -> str | None:
    """Why a header may not have this value. It never quotes the value."""
    if is_reference(value):
        return None
    if any(map(is_reference, value.split())):
        return (
            "a reference must be the whole value. Put all of it, with a word such as Bearer, in the secret."
        )
    if (source := re.match(r"([A-Za-z_-]+):(?!//)", value)) and (meant := closest(source[1], Source)):
        return f"this is not quite a reference, and would be sent as it is. Write {FORMS[Source(meant)]}."
    if _CARRIES_A_SECRET.fullmatch(name) or looks_like_secret(value):
        return (
            f"this looks like a secret, and a literal secret is refused. Use {' or '.join(FORMS.values())}."
        )
    return None


def _header_value(value: str) -> str:
    if is_reference(value):
        parse_reference(value)
    return value


def _distinct(headers: dict[str, str | None]) -> dict[str, str | None]:
    if len({name.lower() for name in headers}) < len(headers):
        raise ValueError("names one header twice, since case does not count. Remove one.")
    return headers


def _proxy(text: str) -> str:
    if is_reference(text):
        parse_reference(text)
    elif "@" in text:
        raise ValueError(
            "credentials are a secret, and a literal secret is refused. "
            "Keep the whole URL in a secret, and give a reference to it, such as env:PROXY_URL."
        )
    elif text != NO_PROXY:
        if not is_http_url(text) or any(urlsplit(text.rstrip("/"))[2:]):
            raise ValueError("not the URL of an HTTP proxy. Write it like http://proxy.example:3128.")
        return text.rstrip("/")
    return text


def certificates_in(path: Path) -> str:
    """Only the certificates of a PEM file, which may hold a private key too."""
    try:
        if path.exists() and not path.is_file():
            raise ValueError(f"{path} is not a file. Name the authority's PEM file.")
        with path.open("rb") as file:
            content = file.read(_LARGEST_BUNDLE + 1)
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}. Name a file on this machine.") from None
    bodies = [b"\n".join(body.split()).decode() for body in _CERTIFICATE.findall(content)]
    if len(content) > _LARGEST_BUNDLE:
        raise ValueError(
            f"{path} is too large. Keep only the authority that signed the gateway's certificate."
        )
    if not bodies:
        raise ValueError(
            f"{path} is not a PEM file of certificates. Save it as plain ASCII text, "
            "or convert a binary one with `openssl x509 -inform der`."
        )
    import ssl  # late, since few inventories name certificates

    pem = "".join(f"{ssl.PEM_HEADER}\n{body}\n{ssl.PEM_FOOTER}\n" for body in bodies)
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
        whole = len(bodies) == content.count(ssl.PEM_HEADER.encode())
    except ssl.SSLError:
        whole = False
    if not whole:
        raise ValueError(f"a certificate in {path} is damaged. Copy the file again.")
    return pem


def _ca_file(path: Path) -> Path:
    certificates_in(path)
    return path


_HeaderName = Annotated[str, AfterValidator(_header_name)]
_HeaderValue = Annotated[Line, AfterValidator(_header_value)]
Headers = Annotated[dict[_HeaderName, _HeaderValue | None], AfterValidator(_distinct)]
Proxy = Annotated[Line, AfterValidator(_proxy)]  # a URL, a reference to one, or `none`
CaFile = Annotated[ControllerPath, AfterValidator(_ca_file)]
