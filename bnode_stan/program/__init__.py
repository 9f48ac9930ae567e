"""A system and a data set as Stan text and Stan data."""
