"""The gate: the port that agents use, which speaks Hy-Memory's own API."""
