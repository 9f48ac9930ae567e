"""Finding and reading the times in a table."""
