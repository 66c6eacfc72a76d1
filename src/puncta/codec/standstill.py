"""The rival of lossy geometry: the points as they are, kept where that is smaller.

It can be. A depth camera's points cost little exact, and moved points lose the order of recording
that makes a survey's times and angles cheap.
"""

from dataclasses import replace

import numpy as np

from puncta.codec.tile import TileEncoder, TileSettings
from puncta.nn.models import Models
from puncta.workers import Workers

FEWEST_EXACT_BITS = 0.4  # a point: what takes less with loss is not tried exact
MOST_MERGED = 0.3  # of the points: if more were, their lossy fields would outweigh any gain
TRIAL_RECORDS, TRIAL_MARGIN = 16384, 0.8


def smaller_encoder(
    records: np.ndarray, settings: TileSettings, models: Models, workers: Workers
) -> TileEncoder:
    encoder, count = TileEncoder(records, settings, models, workers), len(records)
    if settings.aim is None or settings.aim.codec != "auto":
        return encoder
    size, exact = encoder.fixed_bytes(), replace(settings, aim=None)
    has_merged = len(encoder.records) < (1 - MOST_MERGED) * count
    if 8 * size < FEWEST_EXACT_BITS * count or (has_merged and encoder.groups):
        return encoder
    sample = records[max(count - TRIAL_RECORDS, 0) // 2 :][:TRIAL_RECORDS]
    rival = TileEncoder(sample, exact, models, workers)
    if rival.fixed_bytes() * count / len(sample) * TRIAL_MARGIN > size:
        return encoder
    if len(sample) < count:
        rival = TileEncoder(records, exact, models, workers)
    return rival if rival.fixed_bytes() <= size else encoder
