"""One host's objects, in S3 or a folder. Every call blocks."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import obstore
from obstore.exceptions import BaseError
from obstore.store import LocalStore, S3Store

from fleetmem.host import durable
from fleetmem.host.layout import expand
from fleetmem.node.replica.errors import DamagedError, ReplicaError
from fleetmem.protocol.spec import ReplicaSpec


class Bucket:
    def __init__(self, spec: ReplicaSpec, host: str, secrets: Mapping[str, str]) -> None:
        self.url = f"{spec.url}/{host}"
        self._prefix = f"{host}/"
        self._secrets = list(secrets.values())
        self._folder = expand(spec.url) if spec.is_folder else None
        # It is not made, since it may be a share that is not mounted.
        if self._folder and not self._folder.is_dir():
            raise ReplicaError(f"there is no folder {spec.url} on the host. Make it, or mount its disk")
        with self._errors():
            self._store = (
                LocalStore(self._folder, automatic_cleanup=False) if self._folder else _s3(spec, secrets)
            )

    def put(self, name: str, content: bytes) -> None:
        with self._errors():
            obstore.put(self._store, self._prefix + name, content, use_multipart=False)
            if self._folder:
                path = Path(self._prefix, name)
                for each in (path, *path.parents):
                    durable.sync(self._folder / each)

    def get(self, name: str) -> bytes:
        with self._errors():
            try:
                return obstore.get(self._store, self._prefix + name).bytes().to_bytes()
            except FileNotFoundError:
                raise DamagedError(f"{self.url}/{name} is missing") from None

    def listing(self) -> dict[str, float]:
        """When each object was written."""
        with self._errors():
            found = obstore.list(self._store, self._prefix).collect()
        return {each["path"].removeprefix(self._prefix): each["last_modified"].timestamp() for each in found}

    def folders_in(self, name: str) -> list[str]:
        with self._errors():
            found = obstore.list_with_delimiter(self._store, self._prefix + name)["common_prefixes"]
        return [folder.rpartition("/")[2] for folder in found]

    def delete(self, names: Sequence[str]) -> None:
        with self._errors():
            if names:
                obstore.delete(self._store, [self._prefix + name for name in names])
            for folder in (
                {(self._folder / self._prefix / name).parent for name in names} if self._folder else ()
            ):
                if not any(folder.iterdir()):
                    folder.rmdir()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError) as error:
            # A server's refusal may quote the access key, and its code says enough.
            code = re.search(r"<Code>(\w+)</Code>", str(error))
            causes = re.findall(r'message: "([^"]+)"|\b(TimedOut)\b', str(error))
            why = code[1] if code else "".join(causes[-1]) if causes else str(error).partition("\n")[0]
            if why.endswith("builder error"):
                why = "the host seems to have no certificate store. Install its package ca-certificates"
            for secret in filter(None, self._secrets):
                why = why.replace(secret, "[secret]")
            raise ReplicaError(f"cannot use {self.url}: {why[:300]}") from None


def _s3(spec: ReplicaSpec, secrets: Mapping[str, str]) -> S3Store:
    bucket, _, path = spec.url.removeprefix("s3://").partition("/")
    keys = [secrets[str(reference)] for reference in (spec.access_key, spec.secret_key)]
    if not all(re.fullmatch(r"[!-~]+", key) for key in keys):
        raise ReplicaError(
            "the replica's access_key or secret_key is empty, or has a space or an odd character"
        )
    region, is_plain = spec.region or "us-east-1", (spec.endpoint or "").startswith("http://")
    return S3Store(
        bucket,
        prefix=path or None,
        endpoint=spec.endpoint or f"https://s3.{region}.amazonaws.com",
        region=region,
        access_key_id=keys[0],
        secret_access_key=keys[1],
        client_options={
            "allow_http": is_plain,
            "allow_invalid_certificates": is_plain,  # or it needs a certificate store, though it uses no TLS
            "connect_timeout": timedelta(seconds=5),
            "timeout": timedelta(seconds=60),
        },
        retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=10)},
    )
