"""Puts fleetmem and Hy-Memory on a host, and starts and stops its node."""
