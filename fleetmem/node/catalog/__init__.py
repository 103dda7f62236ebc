"""The catalog: a copy of the memories, which the owner browses, and which is searched by words."""
