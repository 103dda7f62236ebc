"""Starts, watches and stops the runner."""
