"""Bytes to grids of cells: text files, workbooks and Parquet."""
