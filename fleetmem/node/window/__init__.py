"""The window: the one way in which anything gets the stores to itself."""
