"""What a table's values mean: new counts or running totals, and what its gaps stand for."""
