"""A writer for each parameterisation of the path. `ExactPath` is the base, and documents every hook."""
