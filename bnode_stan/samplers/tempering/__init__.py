"""Parallel tempering, and smooth functional tempering."""
