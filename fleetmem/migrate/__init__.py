"""Brings memories into a bank from other stores, and out of it as an export."""
