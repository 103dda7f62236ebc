"""Compares models on real conversations."""
