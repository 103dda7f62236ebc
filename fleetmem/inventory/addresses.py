"""The addresses that `listen` takes."""

import ipaddress
from typing import Annotated

from pydantic import AfterValidator

from fleetmem.inventory.problems import quoted


def _address(text: str) -> str:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        raise ValueError(
            f"{quoted(text)} is not an IP address. Write it like 100.64.0.7 or fd7a::7, "
            "with no name, port, brackets or prefix length."
        ) from None
    if isinstance(address, ipaddress.IPv6Address):
        if address.ipv4_mapped:
            raise ValueError(f"this is an IPv4 address in IPv6's form. Write {address.ipv4_mapped}.")
        if address.scope_id or address.is_link_local:
            raise ValueError("an address that holds on one link only cannot be used. Give the host another.")
    if address.is_unspecified:
        raise ValueError(f"{address} would open the port on every network. Name each address that is meant.")
    if address.is_multicast or str(address) == "255.255.255.255":
        raise ValueError(
            f"{address} is not the address of one host. Write one that `ip address` shows there."
        )
    if str(address) == "127.0.0.1":
        raise ValueError("fleetmem always listens on 127.0.0.1. Remove it, or use 127.0.0.2 for a proxy.")
    return str(address)


def _each_once(addresses: tuple[str, ...]) -> tuple[str, ...]:
    if twice := next((address for address in addresses if addresses.count(address) > 1), None):
        raise ValueError(f"{twice} is listed twice. Remove one.")
    return addresses


ListenAddresses = Annotated[tuple[Annotated[str, AfterValidator(_address)], ...], AfterValidator(_each_once)]
