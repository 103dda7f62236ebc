"""Readers of other memory stores. Each yields rows, and only reads its source."""
