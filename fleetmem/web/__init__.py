"""The status page and the Prometheus metrics, served by `fleetmem run`."""
