"""One rigid motion for a whole frame: that of a sensor on a vehicle."""

import numpy as np

from puncta.values.reference import Reference
from puncta.workers import Workers


def search(positions: np.ndarray, before: Reference, workers: Workers) -> bytes:
    """The payload of the motion that brings `before` nearest to the finite 3 x n `positions`."""
    return b""


def follow(payload: bytes, before: Reference, workers: Workers) -> Reference:
    return before
