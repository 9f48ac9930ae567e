"""Forecasting for a hub: one neural ODE shared by all locations and seasons, and the hubverse's files."""
