"""Takes writes from the journal to the runner, and judges each attempt."""
