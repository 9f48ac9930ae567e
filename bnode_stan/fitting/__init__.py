"""Fitting and forecasting: where models, programs, engines and samplers meet."""
