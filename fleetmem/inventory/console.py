"""The keys of `console`."""

from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from fleetmem.inventory.addresses import ListenAddresses
from fleetmem.inventory.section import Section
from fleetmem.inventory.values import Line, Url
from fleetmem.secrets.reference import Source, parse_reference


def _origin(text: str) -> str:
    """As a browser spells it."""
    url = urlsplit(text)
    if url.path:
        raise ValueError("the console cannot be served below a path. Give it a name or a port of its own.")
    name = url.netloc.removesuffix(":443" if url.scheme == "https" else ":80")
    return f"{url.scheme}://{name.encode('idna').decode().lower()}"


def _password(text: str) -> str:
    parse_reference(text, (Source.VAULT, Source.ENV, Source.FILE))
    return text


class ConsoleKeys(Section):
    password: Annotated[str, AfterValidator(_password)] | None = None
    """A reference to a password of 12 characters or more, for signing in without `fleetmem ui`, as on a phone."""
    listen: ListenAddresses = ()
    """Further IP addresses of the controller's machine on which the console's port is open. There every page
    needs a sign-in. For a proxy on that machine, use `127.0.0.2`."""
    url: Annotated[Url, AfterValidator(_origin)] | None = None
    """What a browser asks for, if that is a name or a proxy, such as `https://fleet.example`."""
    currency: Annotated[Line, Field(max_length=12)] | None = None
    """The unit of your prices, such as `USD`, which the console puts beside every cost."""

    @model_validator(mode="after")
    def _url_has_an_address(self) -> Self:
        # On 127.0.0.1, what a proxy passes on could not be told from a reader on this machine.
        if self.url and not self.listen:
            raise ValueError(
                "`url` needs `listen`. For a proxy on this machine, add `listen: [127.0.0.2]`, and point it there."
            )
        return self
