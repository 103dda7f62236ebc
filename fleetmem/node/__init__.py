"""The node: the one long-lived process on a host. It never imports Hy-Memory, Chroma or Kuzu."""
