"""All that the daemon sends out."""
