"""What goes wrong with a replica. No message holds a secret."""

from fleetmem.errors import FleetmemError


class ReplicaError(FleetmemError):
    pass


class DamagedError(ReplicaError):
    """The store answered, and an object is missing or is not what was written."""


class SupersededError(ReplicaError):
    """Another machine has begun a later generation."""
