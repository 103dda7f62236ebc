"""Reads and edits Hermes profiles, and has Hermes's own code act in them."""
