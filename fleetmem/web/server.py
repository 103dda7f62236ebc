"""Serves the console on loopback, and on the inventory's further addresses, from a thread of its own."""

import asyncio
import contextlib
import errno
import logging
import os
import socket
from collections.abc import Callable, Iterator

from aiohttp import web

from fleetmem.background import in_background
from fleetmem.errors import FleetmemError
from fleetmem.web.access import LOOPBACK
from fleetmem.web.actions.jobs import Jobs
from fleetmem.web.app import application
from fleetmem.web.visit import Console, Controller

DEFAULT_PORT = 19500


@contextlib.contextmanager
def serve_console(
    controller: Controller, port: int | None = None, after_action: Callable[[], None] = lambda: None
) -> Iterator[str]:
    """Yields its URL. Port 0 is any free one."""
    console = Console(controller, Jobs(controller.state_folder, controller.log, after_action))
    with _listener(controller, port) as listener, contextlib.closing(asyncio.new_event_loop()) as loop:
        stop, url = asyncio.Event(), f"http://{LOOPBACK}:{listener.getsockname()[1]}/"
        serving = in_background("console", lambda: loop.run_until_complete(_serve(console, listener, stop)))
        try:
            yield url
        finally:
            loop.call_soon_threadsafe(stop.set)
            serving.result()


def _listener(controller: Controller, port: int | None) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is not None or error.errno != errno.EADDRINUSE:
            raise FleetmemError(
                f"Cannot serve the status page on port {port or DEFAULT_PORT}: {_cause(error)}. "
                "Choose another with --port, or do without it with --no-page."
            ) from error
    # A port that nobody asked for is no reason to leave a fleet unwatched.
    controller.log(f"Port {DEFAULT_PORT} is taken, so the status page gets another. Fix one with --port.")
    return socket.create_server((LOOPBACK, 0))


async def _serve(console: Console, listener: socket.socket, stop: asyncio.Event) -> None:
    # aiohttp logs the bytes of a malformed request, which may hold a password. Pages log their own failures.
    silent = logging.Logger("console", logging.CRITICAL)
    runner = web.AppRunner(application(console), access_log=None, logger=silent, shutdown_timeout=0.5)
    await runner.setup()
    port, sites = listener.getsockname()[1], dict[str, web.SockSite]()
    try:
        await web.SockSite(runner, listener).start()
        while not stop.is_set():
            await _follow_inventory(console, runner, sites, port)
            console.jobs.forget_old()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), 1)
    finally:
        await runner.cleanup()


async def _follow_inventory(
    console: Console, runner: web.AppRunner, sites: dict[str, web.SockSite], port: int
) -> None:
    """An address that is not up yet, as a tailnet's after a boot, is tried again and again."""
    wanted = set(console.controller.inventory.console.listen)
    for address in sites.keys() - wanted:
        await sites.pop(address).stop()
    for address in console.unbound.keys() - wanted:
        del console.unbound[address]
    for address in wanted - sites.keys():
        try:
            listener = socket.create_server(
                (address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET
            )
        except OSError as error:
            if address not in console.unbound:
                console.controller.log(f"the console cannot listen on {address}: {_cause(error)}")
            console.unbound[address] = _cause(error)
        else:
            sites[address] = web.SockSite(runner, listener)
            await sites[address].start()
            console.unbound.pop(address, None)


def _cause(error: OSError) -> str:
    return os.strerror(error.errno or 0)
