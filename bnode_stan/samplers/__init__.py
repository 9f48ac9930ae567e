"""Kernels, tempering and optimisers. All but NUTS see only a Target."""
