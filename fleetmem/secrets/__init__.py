"""Secret references, and reading what they point at."""
