"""The console and the Prometheus metrics, served by `fleetmem run`."""
