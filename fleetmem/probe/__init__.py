"""Tests recall with questions whose answers are known."""
