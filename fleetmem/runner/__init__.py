"""The runner: Hy-Memory's server with all-or-nothing writes, run in Hy-Memory's own environment."""
