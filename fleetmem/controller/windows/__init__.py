"""Opens windows on nodes, and keeps copies of the snapshots that they leave."""
