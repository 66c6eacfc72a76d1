"""What a predicted frame knows of the frame before it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np


class Reference(NamedTuple):
    """The same in encoder and decoder, bit for bit. A coder is free to ignore it."""

    records: np.ndarray
    """As decoded, and never empty. Their fields may be other than this frame's."""
    places: np.ndarray
    """Where the coded motion takes each: 3 x n float64 in stored units, NaN for no position."""
    learnt: Mapping[str, Any]
    """What that frame's chunks left in `Chunk.learnt`. Several coders share it: read only."""
    pose: np.ndarray | None = None
    """If the motion is rigid, the 3 x 4 matrix that gives `places`."""
