"""A controller for a fleet of Hy-Memory sidecars."""

__version__ = "0.3.0"
