"""A node from outside: installing it, starting it, reaching it, and the records under its root."""
