"""The pretrained forecaster: its Stan functions, its weights, and how they are trained."""
