"""One function for each page: it reads, and names a template."""
