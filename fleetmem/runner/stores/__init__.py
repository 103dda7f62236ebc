"""All that the runner knows of the stores: one interface for vector stores, those behind it, and Kuzu."""

GRAPH_LIBRARY = "kuzu"
