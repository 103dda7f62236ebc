"""The owner's view of a host's memories, and the edits that the owner or an agent asks for."""
