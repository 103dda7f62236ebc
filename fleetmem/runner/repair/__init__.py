"""Repairs, made on a copy of the bank by a runner that does not serve."""
