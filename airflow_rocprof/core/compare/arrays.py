"""What the statistics of nights and of A/Bs both work with."""

import math

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]


def normal_tails(levels: Floats, distances: Floats) -> Floats:
    """For each level of normal noise, the chance of going beyond each distance in one direction."""
    return np.array([[math.erfc(far / level / math.sqrt(2)) / 2 for far in distances] for level in levels])


def rounded_ns(ns: float) -> float:
    """Without the digits that the way through a logarithm made up."""
    return float(f"{ns:.10g}")
