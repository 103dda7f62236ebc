"""Finds a text in the bytes of a host's files, and takes it out of them."""
