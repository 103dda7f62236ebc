"""A bank's files, seen from outside the process that has them open."""
