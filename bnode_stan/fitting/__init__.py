"""The act of fitting: finding starts, choosing a solver, and sampling until the draws converge."""
