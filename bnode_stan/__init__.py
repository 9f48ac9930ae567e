"""Bayesian neural ODEs for epidemic forecasting, in Python on Stan."""
