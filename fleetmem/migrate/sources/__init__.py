"""One reader for each kind of store that memories can come from."""
