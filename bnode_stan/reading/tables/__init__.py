"""Grids of cells to tidy frames: long tables, wide tables and line lists."""
