"""fleetmem's MemoryProvider for Hermes. `fleetmem apply` copies this folder into a profile, and undoes any edit.

It runs inside Hermes, so it imports only the standard library, Hermes and itself. One process may serve many
profiles from one copy of these modules: none of them holds any state, or reads the environment.
"""

from typing import Any


def register(context: Any) -> None:
    from .hooks import FleetmemProvider  # late, since fleetmem's host calls use this package without Hermes

    context.register_memory_provider(FleetmemProvider())
