"""Scores of quantile forecasts, from any forecaster."""
