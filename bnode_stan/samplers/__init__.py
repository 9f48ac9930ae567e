"""Kernels, tempering and optimisers. They see only a Target; `driver.start` runs any of them."""
