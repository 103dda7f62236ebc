"""How calls reach a host, and requests its node."""
