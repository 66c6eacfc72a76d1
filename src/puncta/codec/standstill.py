"""The rival of lossy geometry: the points as they are, kept where that is smaller.

It can be. A depth camera's points cost little exact, and moved points lose the order of recording
that makes a survey's times and angles cheap.
"""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from puncta.codec.mover import Aim
from puncta.codec.positions import TRIAL_RECORDS
from puncta.codec.records import middle_of
from puncta.codec.tile import TileEncoder, TileSettings
from puncta.nn.models import Models
from puncta.workers import Workers

FEWEST_EXACT_BITS = 0.4  # a point: what takes less with loss is not tried exact
MOST_MERGED = 0.3  # of the points: if more were, their lossy fields would outweigh any gain
TRIAL_MARGIN, PREDICTED_MARGIN = 0.8, 0.7  # a sample is coded without the frame before
FEWEST_FORESEEN = 8 * TRIAL_RECORDS  # in a smaller tile, a lossy trial would add too much time
FINE_ERROR = 0.5  # in spacings: few points merge, so a sample stands for the tile
CLEAR_GAIN = 0.85


def smaller_encoder(
    records: np.ndarray, settings: TileSettings, models: Models, workers: Workers
) -> TileEncoder:
    def encoder_of(own: np.ndarray, aim: Aim | None) -> TileEncoder:
        reference = settings.reference if len(own) == len(records) else None
        return TileEncoder(own, replace(settings, aim=aim, reference=reference), models, workers)

    aim, count = settings.aim, len(records)
    if aim is None or aim.codec != "auto":
        return encoder_of(records, aim)
    sample = middle_of(records, TRIAL_RECORDS)
    trial = cache(partial(encoder_of, sample, None))
    is_fine = not aim.spacing.is_solid and aim.error < FINE_ERROR * aim.spacing.distance
    if is_fine and count >= FEWEST_FORESEEN:
        moved = encoder_of(sample, aim)
        if has_rival(moved, sample) and trial().fixed_bytes() < CLEAR_GAIN * moved.fixed_bytes():
            return encoder_of(records, None)

    size = (moved := encoder_of(records, aim)).fixed_bytes()
    if not has_rival(moved, records):
        return moved
    margin = PREDICTED_MARGIN if settings.reference else TRIAL_MARGIN
    if trial().fixed_bytes() * count / len(sample) * margin > size:
        return moved
    exact = encoder_of(records, None) if len(sample) < count else trial()
    return exact if exact.fixed_bytes() <= size else moved


def has_rival(moved: TileEncoder, records: np.ndarray) -> bool:
    has_merged = len(moved.records) < (1 - MOST_MERGED) * len(records)
    is_small = 8 * moved.fixed_bytes() < FEWEST_EXACT_BITS * len(records)
    return not (is_small or (has_merged and moved.groups))
