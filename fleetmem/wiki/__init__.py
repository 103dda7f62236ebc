"""An Obsidian vault as the agents' wiki, and its health."""
