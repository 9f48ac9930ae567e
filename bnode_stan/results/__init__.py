"""What a user holds: fits, forecasts and simulations."""
