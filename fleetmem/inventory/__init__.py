"""The files that say what the fleet should be: the inventory and its policies."""
