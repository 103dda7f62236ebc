"""The entries that agents evicted from their memory files."""
