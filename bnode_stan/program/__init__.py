"""A problem as Stan text and Stan data."""
