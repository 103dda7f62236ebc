"""The digest, in which Hy-Memory abstracts an agent's facts into schemas."""
