"""Bayesian neural ODEs for epidemic forecasting, in Python on Stan."""

import lazy_loader

# The public names are listed in __init__.pyi. Each loads its module on first use, so importing the package is instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
