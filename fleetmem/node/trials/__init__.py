"""Puts the models and the stores to the test, so that a check that passes has evidence."""
