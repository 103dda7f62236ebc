"""The meter: the runner's only way to the model gateway, and the only holder of its keys."""
