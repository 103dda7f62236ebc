"""The control socket, and the answers to the controller's requests."""
