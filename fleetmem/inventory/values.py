"""The kinds of value that keys take, each with its check."""

import os
import posixpath
import re
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, ValidationInfo

from fleetmem.inventory.problems import looks_like_secret, quoted
from fleetmem.protocol.spec import NO_KEY
from fleetmem.secrets.reference import Source, is_reference, parse_reference


def _name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", text):
        raise ValueError(
            "not usable as a name, which goes into paths and unit names. "
            "Use up to 64 letters, digits, dots, dashes and underscores, starting with a letter or digit."
        )
    return text


def _line(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty. Give it a value.")
    if not text.isprintable() or text != text.strip():
        raise ValueError("has a line break, an invisible character or a space at one end. Retype it.")
    if "${" in text or "{{" in text:
        raise ValueError("variables and templates are not filled in. Write the value itself.")
    return text


def _identifier(text: str) -> str:
    if "::" in text:
        raise ValueError("Hy-Memory joins ids with ::, so namespaces could run together. Choose another id.")
    if len(text) > 128:
        raise ValueError("is too long for an id. Use up to 128 characters.")
    return text


def _model_name(text: str) -> str:
    if is_reference(text) or (text.startswith("sk-") and looks_like_secret(text)):
        raise ValueError("this looks like a key. Give the model's name here, and a reference as api_key.")
    return text


def host_path(text: str) -> str:
    if text != "~" and not text.startswith(("/", "~/")):
        raise ValueError("a path on a host cannot be relative. Start it with / or ~/.")
    if ".." in text.split("/"):
        raise ValueError("a path on a host cannot hold `..`. Write it out in full.")
    if any(len(name.encode()) > 255 for name in text.split("/")):
        raise ValueError("a name in this path is too long for a file system. Use up to 255 bytes.")
    return posixpath.normpath(re.sub("^/+", "/", text))


def _controller_path(value: object, info: ValidationInfo) -> object:
    if not isinstance(value, str):
        return value
    return (info.context or {}).get("base_dir", Path()) / os.path.expanduser(_line(value))


def is_http_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        has_host = bool((url.hostname or "").encode("idna")) and url.port != 0 and "\\" not in url.netloc
    except ValueError:
        return False
    return has_host and url.scheme in ("http", "https") and len(text.split()) == 1


def _url(text: str) -> str:
    if not is_http_url(text):
        raise ValueError("not an HTTP URL. Write it like https://host.example:8443/path.")
    url = urlsplit(text)
    if "@" in url.netloc or "?" in text or "#" in text:
        raise ValueError(
            "a URL cannot hold credentials or a query, where a literal secret could hide. "
            "Remove them, and give the secret as a reference."
        )
    return f"{url.scheme}://{url.netloc}{url.path.rstrip('/')}"


def _not_azures_dated_api(text: str) -> str:
    if re.search(r"(?i)[?&]api-version\b|\.azure\.com/openai/deployments\b", text):
        raise ValueError(
            "Azure's URLs with a deployment or an api-version cannot be used. "
            "Write https://RESOURCE.openai.azure.com/openai/v1, and give the deployment's name as the model."
        )
    return text


def _gateway_url(url: str) -> str:
    if route := re.search(r"/(chat/completions|embeddings)$", url):
        raise ValueError(f"this is a route, not the base of the API. Remove {route[0]}.")
    return url


def _ssh_target(text: str) -> str:
    if text.startswith("-") or re.search(r"[@/]-|\s", text):
        raise ValueError("ssh would read this as options. Write USER@HOST, and put options in ~/.ssh/config.")
    if ":" in text.removeprefix("ssh://").rpartition("@")[0]:
        raise ValueError("a literal password is refused. Write USER@HOST, and log in with a key.")
    user, host, ipv6 = r"(\w[\w.@-]*@)?", r"\w[\w.+-]*", r"[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*(%\w+)?"
    if not re.fullmatch(rf"{user}({host}|{ipv6})|ssh://{user}({host}|\[{ipv6}\])(:[0-9]+)?", text, re.ASCII):
        raise ValueError("not an ssh destination. Write HOST, USER@HOST or ssh://USER@HOST:PORT.")
    return text


def _version(text: str) -> str:
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)+((a|b|rc)[0-9]+)?(\.post[0-9]+)?(\.dev[0-9]+)?", text):
        raise ValueError(f"{quoted(text)} is not an exact version. Write it like 2.0.6.")
    return text


def _secret(text: str) -> str:
    parse_reference(text)
    return text


def _api_key(text: str) -> str:
    if text.lower() in (NO_KEY, ""):
        if text != NO_KEY:
            raise ValueError(f"not a reference. For a gateway that needs no key, write {NO_KEY}.")
        return text
    return _secret(text)


def _local_secret(text: str) -> str:
    parse_reference(text, (Source.ENV, Source.FILE))
    return text


Name = Annotated[str, AfterValidator(_name)]
Line = Annotated[str, AfterValidator(_line)]
Identifier = Annotated[Line, AfterValidator(_identifier)]
ModelName = Annotated[Line, AfterValidator(_model_name)]
HostPath = Annotated[Line, AfterValidator(host_path)]
ControllerPath = Annotated[Path, BeforeValidator(_controller_path)]  # relative to the inventory
Url = Annotated[Line, AfterValidator(_url)]
GatewayUrl = Annotated[
    Line, AfterValidator(_not_azures_dated_api), AfterValidator(_url), AfterValidator(_gateway_url)
]
SshTarget = Annotated[Line, AfterValidator(_ssh_target)]
Version = Annotated[str, AfterValidator(_version)]
SecretReference = Annotated[str, AfterValidator(_secret)]
ApiKey = Annotated[str, AfterValidator(_api_key)]  # a reference, or `none`
LocalSecretReference = Annotated[str, AfterValidator(_local_secret)]
