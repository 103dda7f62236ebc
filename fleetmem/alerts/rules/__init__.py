"""The rules: what one look saw goes in, findings and blind spots come out."""
