"""The keys of `replica`, and a host's own merged over the fleet's."""

import re
from typing import Annotated

from pydantic import AfterValidator

from fleetmem.inventory.document import Document
from fleetmem.inventory.problems import KeyPath
from fleetmem.inventory.section import Section
from fleetmem.inventory.values import Line, SecretReference, Url, host_path
from fleetmem.protocol.spec import ReplicaSpec, Retention

_S3 = re.compile(r"s3://([a-z0-9][a-z0-9._-]{1,62})((?:/+[\w.=+-]+)*)/*", re.ASCII | re.IGNORECASE)
_S3_KEYS = ("endpoint", "region", "access_key", "secret_key")


def _url(text: str) -> str:
    if text.startswith(("/", "~")):
        return host_path(text)
    found = _S3.fullmatch(text)
    parts = [part for part in found[2].split("/") if part] if found else []
    if not found or {".", ".."} & set(parts):
        raise ValueError(
            "not a place for a replica. Write s3://BUCKET/PATH, with letters, digits, dots and dashes, and the "
            "server's address as `endpoint`. Or write a folder on the host, starting with / or ~/."
        )
    return "/".join([f"s3://{found[1]}", *parts])


def _region(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,40}", text):
        raise ValueError("not the name of a region. Write it like eu-west-1.")
    return text


class ReplicaKeys(Section):
    url: Annotated[Line, AfterValidator(_url)] | None = None
    """`s3://BUCKET/PATH`, or a folder on the host that exists already. Each host writes under its own name."""
    endpoint: Url | None = None
    """The address of the S3 server. By default, Amazon's."""
    region: Annotated[str, AfterValidator(_region)] | None = None
    """By default, `us-east-1`."""
    access_key: SecretReference | None = None
    """A secret reference. S3 needs it."""
    secret_key: SecretReference | None = None
    """A secret reference. S3 needs it."""
    passphrase: SecretReference | None = None
    """A secret reference. With it, all that leaves the host is encrypted, and without it nothing can be recovered."""


def replica_spec(
    fleets: ReplicaKeys | None,
    own: ReplicaKeys | None,
    host: str,
    root: str,
    keep: Retention,
    document: Document,
) -> ReplicaSpec | None:
    """None if the host has no replica, or if a problem was reported."""
    places: dict[KeyPath, ReplicaKeys | None] = {("replica",): fleets, ("hosts", host, "replica"): own}
    given = {
        key: (place, value)
        for place, keys in places.items()
        for key, value in (keys.model_dump(exclude_none=True) if keys else {}).items()
    }
    if own is None or not given or document.doubts(*places):
        return None
    if "url" not in given:
        place = next(iter(given.values()))[0]
        document.report((*place, "url"), "is missing. Add it, as `url: s3://BUCKET/PATH`.")
        return None
    place, url = given["url"]
    spec = ReplicaSpec(keep=keep, **{key: value for key, (_, value) in given.items()})
    if not spec.is_folder:
        for key in {"access_key", "secret_key"} - given.keys():
            document.report((*place, key), f"is missing, and S3 needs it. Add it, as `{key}: env:NAME`.")
        return spec
    if f"{url}/".startswith(f"{root}/"):
        document.report(
            (*place, "url"), f"lies in the root of {host}, and would be lost with it. Name another disk."
        )
    for key in (key for key in _S3_KEYS if key in given and given[key][0] == place):
        document.report(
            (*place, key), "is for S3, and `url` names a folder. Remove it, or write s3://BUCKET/PATH."
        )
    return spec.model_copy(update=dict.fromkeys(_S3_KEYS))  # a host's own folder takes none of the fleet's
