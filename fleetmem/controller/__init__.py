"""The controller: it owns intent, and reaches each node through a transport."""
