"""The quantile levels that forecasting hubs ask for."""

# Dividing integers gives the floats that print as 0.15, never as 0.15000000000000002.
LEVELS: tuple[float, ...] = (0.01, 0.025, *(step / 20 for step in range(1, 20)), 0.975, 0.99)
