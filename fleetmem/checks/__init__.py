"""Pure verdicts: what is wanted and what was observed go in, checks come out."""
