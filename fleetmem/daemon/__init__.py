"""The long-running controller, `fleetmem run`."""
