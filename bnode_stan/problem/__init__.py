"""A model bound to data: numbers only, and no Stan text."""
