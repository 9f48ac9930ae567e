"""What a fit gives back: diagnostics, forecasts, scores and files."""
