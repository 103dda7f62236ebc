"""Blocking work that must hold up neither the node's other threads nor its exit, as on a share that hangs."""

import asyncio
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from fleetmem.background import in_background

P = ParamSpec("P")
T = TypeVar("T")


async def in_own_thread(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    return await asyncio.wrap_future(in_background("replica", lambda: work(*args, **kwargs)))
