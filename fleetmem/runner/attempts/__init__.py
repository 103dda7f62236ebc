"""A write is tried as an attempt, which stays open until the node commits or undoes it."""
