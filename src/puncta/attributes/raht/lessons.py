"""Keeps what a net saw while coding, for training.

Nearly all details are zero and teach little, so each is kept by its importance, with a weight
that undoes the choice.
"""

import numpy as np

from puncta.jit import kernel
from puncta.nn.lanes import LANES
from puncta.nn.models import Models
from puncta.nn.net import Net
from puncta.nn.samples import Samples, new_samples

# The first rows of every lesson.
IMPORTANCE, WEIGHT, TRUTH, OWN_ROWS = range(4)
FULL_IMPORTANCE = 1024
RUN_SHARE = 20_000  # samples that a run aims to keep, so that low rates count as much as high
ROOM = 4  # times that share


def samples_for(models: Models, name: str, rows: int, importance: float) -> Samples:
    """Room for a share of a run with about so much importance, if anyone is collecting."""
    if name not in models.collected:
        return new_samples()
    every = int(FULL_IMPORTANCE * max(importance / RUN_SHARE, 1))
    models.collected[name].append(samples := new_samples(ROOM * RUN_SHARE // LANES, rows, every))
    return samples


@kernel
def keep(samples: Samples, net: Net, lesson: np.ndarray) -> None:
    """`samples.counts[0]` sums importance here, and a sample is kept for each `every` of it."""
    counts, inputs = samples.counts, net.widths[0]
    for lane in range(LANES):
        importance = int(min(lesson[IMPORTANCE, lane], 1.0) * FULL_IMPORTANCE)
        number = counts[0] // samples.every
        counts[0] += importance
        if counts[0] // samples.every > number and number < LANES * len(samples.batches):
            sample = samples.batches[number // LANES, :, number % LANES]
            for row in range(len(sample)):
                sample[row] = net.units[row, lane] if row < inputs else lesson[row - inputs, lane]
            sample[inputs + WEIGHT] = FULL_IMPORTANCE / importance
            counts[1] = (number + 1) // LANES
