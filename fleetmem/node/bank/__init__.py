"""The bank as the node sees it, which never opens the stores."""
