"""Grows a trained net without changing what it computes."""

from collections.abc import Sequence

import numpy as np

from puncta.nn.models import Weights
from puncta.training.student import untrained

NEW_UNIT_GAIN = 0.5


def widened(net: Weights, widths: Sequence[int], schedule: Sequence[float]) -> Weights:
    """New hidden units start at random, and nothing listens to them or to new inputs yet."""
    fresh = untrained(widths, schedule, np.random.default_rng(0))
    for old, new in zip(net.layers, fresh.layers, strict=True):
        is_last = new is fresh.layers[-1]
        kept = len(old) - (not is_last)  # the last unit of a hidden layer is held at 1
        new *= 0 if is_last else NEW_UNIT_GAIN
        new[:kept] = 0
        new[:kept, : old.shape[1] - 1], new[:kept, -1] = old[:kept, :-1], old[:kept, -1]
    return fresh
