"""Streams in a host's replica: compressed, encrypted if there is a passphrase, and checked as they are read.

A stream is cut into pieces, so that no request is large and no memory or disk is needed. The first are NAME.0,
NAME.1 and so on. The last is NAME itself, so a stream that is listed was written to its end.
"""

import gzip
import hashlib
import io
import json
import secrets
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import bech32
import pyrage
from pydantic import ValidationError

from fleetmem.node.replica.bucket import Bucket
from fleetmem.node.replica.contents import LABEL, Contents, Label
from fleetmem.node.replica.errors import DamagedError, ReplicaError
from fleetmem.protocol.spec import HostSpec

PIECE = 2 * 2**20


def identity_from(passphrase: str, salt: str) -> Any:
    """An age identity. age's own passphrase mode takes half a gigabyte for every object; this takes 16 MiB once."""
    key = hashlib.scrypt(passphrase.encode(), salt=bytes.fromhex(salt), n=2**14, r=8, p=8, dklen=32)
    text = bech32.bech32_encode("age-secret-key-", bech32.convertbits(key, 8, 5) or [])
    return pyrage.x25519.Identity.from_str(text.upper())


class Store:
    def __init__(self, spec: HostSpec, secret: Callable[[str], str | None]) -> None:
        assert spec.replica
        values = {reference: secret(reference) for reference in spec.replica.secret_references}
        if missing := [reference for reference, value in values.items() if not value]:
            raise ReplicaError(f"the node has no value for {', '.join(missing)}")
        self.bucket = Bucket(spec.replica, spec.name, {ref: str(value) for ref, value in values.items()})
        self._host = spec.name
        self._passphrase = values.get(spec.replica.passphrase or "")
        self.label: Label | None = None
        self._identity: Any = None

    def survey(self) -> Contents:
        """Comes before any stream. It raises unless the replica is this host's, and the passphrase opens it."""
        contents = Contents(self.bucket.listing())
        if LABEL in contents.objects or contents.in_use:
            self._open(self._read_label())
        return contents

    def write_label(self, label: Label | None = None) -> None:
        """A new one, unless one is given."""
        if label is None:
            salt = secrets.token_hex(16) if self._passphrase else None
            self._identity = salt and identity_from(str(self._passphrase), salt)
            label = self.label = Label(host=self._host, salt=salt, key_hash=self._key_hash())
        self._open(label)
        self.bucket.put(LABEL, label.model_dump_json().encode())

    @contextmanager
    def writing(self, name: str) -> Iterator[IO[bytes]]:
        """If the block raises, the stream is never listed."""
        stream, count = secrets.token_hex(8), 0

        def put(data: bytes, last: bool = False) -> None:
            nonlocal count
            head = json.dumps({"name": name, "stream": stream, "piece": count}).encode()
            packed = gzip.compress(head + b"\n" + data, compresslevel=3)
            sealed = pyrage.encrypt(packed, [self._identity.to_public()]) if self._identity else packed
            self.bucket.put(name if last else f"{name}.{count}", sealed)
            count += 1

        pieces = _Pieces(put)
        yield pieces
        put(pieces.getvalue(), last=True)

    def reading(self, name: str) -> IO[bytes]:
        """Raises DamagedError, here or on a read."""
        return io.BufferedReader(_Joined(self._pieces_of(name)))

    def read_back(self, name: str) -> None:
        for _ in self._pieces_of(name):
            pass

    def _pieces_of(self, name: str) -> Iterator[bytes]:
        last, data = self._piece(name)
        if last["name"] != name:
            raise DamagedError(f"{self.bucket.url}/{name} holds another object")
        for number in range(last["piece"]):
            head, earlier = self._piece(f"{name}.{number}")
            if head != last | {"piece": number}:
                raise DamagedError(f"{self.bucket.url}/{name}.{number} holds another object")
            yield earlier
        yield data

    def _piece(self, name: str) -> tuple[dict[str, Any], bytes]:
        sealed = self.bucket.get(name)
        try:
            packed = pyrage.decrypt(sealed, [self._identity]) if self._identity else sealed
            head, _, data = gzip.decompress(packed).partition(b"\n")
            return json.loads(head), data
        except (pyrage.DecryptError, OSError, EOFError, zlib.error, ValueError):
            raise DamagedError(f"{self.bucket.url}/{name} is damaged") from None

    def _read_label(self) -> Label:
        try:
            return Label.model_validate_json(self.bucket.get(LABEL))
        except ValidationError:
            raise DamagedError(f"{self.bucket.url}/{LABEL} is damaged, or from a newer fleetmem") from None

    def _open(self, label: Label) -> None:
        if label == self.label:
            return
        url, other_url = self.bucket.url, "To change that, name another `url`"
        if label.host != self._host:
            raise ReplicaError(f"{url} is the replica of {label.host}, not of {self._host}")
        if bool(label.salt) != bool(self._passphrase):
            state = "is encrypted, and no" if label.salt else "is not encrypted, and a"
            raise ReplicaError(f"{url} {state} `passphrase` is given. {other_url}")
        self.label, self._identity = None, label.salt and identity_from(str(self._passphrase), label.salt)
        if self._key_hash() != label.key_hash:
            raise ReplicaError(f"the passphrase is not the one that {url} was made with. {other_url}")
        self.label = label

    def _key_hash(self) -> str | None:
        """Not the public key itself, with which anyone could forge an object."""
        return (
            hashlib.sha256(str(self._identity.to_public()).encode()).hexdigest() if self._identity else None
        )


class _Pieces(io.BytesIO):
    """Hands on each full piece, and keeps the rest."""

    def __init__(self, put: Callable[[bytes], None]) -> None:
        super().__init__()
        self._put = put

    def write(self, data: Any) -> int:
        if self.tell() >= PIECE:
            full = self.getvalue()
            self.seek(0)
            self.truncate()
            self._put(full)
        return super().write(data)


class _Joined(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces
        self._piece = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (count := self._piece.readinto(buffer)) and (piece := next(self._pieces, None)) is not None:
            self._piece = io.BytesIO(piece)
        return count
