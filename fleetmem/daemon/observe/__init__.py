"""What the daemon finds out about one host in a pass."""
