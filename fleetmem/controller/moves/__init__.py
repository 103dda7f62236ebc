"""Takes an agent to another host or name: finds where it is, copies it, and checks the copy."""
