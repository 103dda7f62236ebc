"""All that the runner knows of the stores: one interface for vector stores, Chroma behind it, and Kuzu."""
