"""Takes keys and tokens out of what agents send, before a model, the bank or the journal gets it."""
