"""Names for the array types that the package passes around, and a search among times."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Integers = NDArray[np.int64]


def nearest(times: Floats, wanted: Floats) -> Integers:
    """The place among the ascending times that is closest to each wanted one."""
    return np.searchsorted((times[1:] + times[:-1]) / 2, wanted)
