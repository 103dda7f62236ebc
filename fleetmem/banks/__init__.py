"""Care for the banks: import sources, export, recall probes and the model benchmark."""
