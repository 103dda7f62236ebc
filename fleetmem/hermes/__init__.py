"""Hermes profiles: what each should hold, what Hermes will really load from it, and whether it remembers."""
