"""The catalog: a copy of the current memories, which answers searches by words when the runner cannot."""
