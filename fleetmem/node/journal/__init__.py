"""The journal: every write that the gate acknowledged, and what became of it."""
