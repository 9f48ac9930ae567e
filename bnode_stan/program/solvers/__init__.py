"""Stan text for the function `solve`, by fixed RK4 steps or by one of Stan's adaptive solvers."""
