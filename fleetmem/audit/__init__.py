"""Sidecars that were started by hand: what is wrong with them, and the inventory that describes them."""
