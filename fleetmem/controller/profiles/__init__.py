"""Hermes profiles, from the controller's side."""
