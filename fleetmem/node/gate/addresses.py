"""Keeps the gate open on a host's `listen` addresses, which may come up long after the node."""

import asyncio
import logging
import os
import socket

from aiohttp import web

from fleetmem.protocol.spec import HostSpec

logger = logging.getLogger(__name__)


class Addresses:
    def __init__(self, server: web.AppRunner) -> None:
        self._server = server
        self._open: dict[str, web.SockSite] = {}
        self._turn = asyncio.Lock()

    async def follow(self, spec: HostSpec) -> list[str]:
        """Opens what the spec names and closes the rest. Returns why any of them cannot be reached."""
        problems = []
        async with self._turn:
            for address in self._open.keys() - set(spec.listen):
                await self._open.pop(address).stop()
            for address in spec.listen:
                try:
                    await self._listen_on(address, spec.port)
                except OSError as error:
                    why = os.strerror(error.errno) if error.errno else error
                    problems.append(f"cannot listen on {address}, port {spec.port}: {why}")
        return problems

    async def _listen_on(self, address: str, port: int) -> None:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        if address in self._open:
            with socket.socket(family) as probe:  # a listener outlives its address, and says nothing of that
                probe.bind((address, 0))
            return
        site = web.SockSite(self._server, socket.create_server((address, port), family=family), backlog=1024)
        await site.start()
        self._open[address] = site
        logger.info("the gate also listens on %s", address)
