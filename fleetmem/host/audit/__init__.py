"""Examines sidecars that were started by hand, and changes nothing."""
