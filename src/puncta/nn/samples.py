"""Lets a coder's one traversal keep what its net saw, for training."""

from typing import NamedTuple

import numpy as np

from puncta.jit import inline
from puncta.nn.lanes import LANES
from puncta.nn.memory import get, put
from puncta.nn.models import Models
from puncta.nn.net import Net

RUN_SHARE = 256  # batches kept of one run, so that many clouds fit in memory


class Samples(NamedTuple):
    """Each kept batch is the net's inputs, then the rows that the coder's loss needs."""

    batches: np.ndarray
    counts: np.ndarray  # batches seen, and batches kept
    every: int


def samples_for(models: Models, name: str, rows: int, batches: int) -> Samples:
    """Room for a share of a run of about `batches`, if anyone is collecting for that net."""
    if name not in models.collected:
        return new_samples()
    every = max(batches // RUN_SHARE, 1)
    samples = new_samples(batches // every + 1, rows, every)
    models.collected[name].append(samples)
    return samples


def new_samples(batches: int = 0, rows: int = 0, every: int = 1) -> Samples:
    return Samples(np.empty((batches, rows, LANES), np.float32), np.zeros(2, np.int64), every)


@inline
def keep(samples: Samples, net: Net, lesson: np.ndarray) -> None:
    seen, kept = samples.counts[0], samples.counts[1]
    if kept < len(samples.batches):
        samples.counts[0] += 1
        if seen % samples.every == 0:
            samples.counts[1] += 1
            inputs, rows = net.widths[0], samples.batches.shape[1]
            for row in range(rows):
                vector = get(net.units, row) if row < inputs else get(lesson, row - inputs)
                put(samples.batches, kept * rows + row, vector)
