"""The replica: a copy, off the host, of all that a lost disk would take."""
