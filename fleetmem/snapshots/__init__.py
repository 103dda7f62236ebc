"""Snapshots of a bank, as they lie on a host and as copies on the controller."""
