"""The control socket: one JSON request a line, one JSON reply a line."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fleetmem import __version__
from fleetmem.errors import FleetmemError
from fleetmem.protocol import plain_json
from fleetmem.protocol.requests import PROTOCOL_VERSION, Request
from fleetmem.protocol.wire import Wire

Handlers = Mapping[type[Request[Any]], Callable[[Any], Awaitable[Wire]]]

_LONGEST_LINE = 32 * 2**20  # a move passes on writes, and the gate takes 8 MiB
logger = logging.getLogger(__name__)


async def answer(line: bytes, handlers: Handlers) -> dict[str, Any]:
    try:
        envelope = plain_json.loads(line.decode())
        if b"\\ud" in line.lower() and not plain_json.is_plain(envelope):
            return {"error": "the request holds half of a surrogate pair, which is not text"}
        if (spoken := int(envelope["protocol"])) != PROTOCOL_VERSION:
            return {"error": f"the node speaks protocol {PROTOCOL_VERSION}, not {spoken}"}
        (kind,) = (kind for kind in handlers if kind.op == envelope["op"])
        request = kind.model_validate(envelope["body"])
    except (ValueError, KeyError, TypeError, RecursionError, ValidationError) as error:
        return {"error": f"the node cannot read the request ({type(error).__name__})"}
    try:
        return {"result": (await handlers[kind](request)).model_dump(mode="json")}
    except (FleetmemError, OSError) as error:
        return {"error": str(error)}
    except OverflowError:
        return {"error": f"{kind.op}: a number in the request is out of range"}
    except Exception as error:  # one bad request must not take the gate down
        logger.exception("%s failed", kind.op)
        return {"error": f"{kind.op} failed in the node ({type(error).__name__}). See `fleetmem logs`."}


async def serve(path: Path, handlers: Handlers) -> asyncio.Server:
    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async def send(reply: dict[str, Any]) -> None:
            stamped = {"protocol": PROTOCOL_VERSION, "release": __version__, **reply}
            writer.write(json.dumps(stamped).encode() + b"\n")
            await writer.drain()

        try:
            try:
                while line := await reader.readline():
                    await send(await answer(line, handlers))
            except ValueError:
                await send({"error": f"the request is too long: the node reads {_LONGEST_LINE // 2**20} MiB"})
        except ConnectionError as error:
            logger.info("a control connection ended early (%s)", type(error).__name__)
        finally:
            writer.close()

    return await asyncio.start_unix_server(converse, path, limit=_LONGEST_LINE)
