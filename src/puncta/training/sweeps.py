"""Sweeps to train the scan coders on: the corpus's own, and those of simulated sensors."""

from functools import cache, partial
from pathlib import Path

import numpy as np

from puncta import formats
from puncta.cloud import AXES
from puncta.codec.mover import Aim
from puncta.codec.precision import round_positions
from puncta.codec.records import narrow, with_fields
from puncta.codec.tile import TileSettings
from puncta.geometry.scan.features import FORM, OUTPUTS
from puncta.geometry.scan.slab import RANGES, READINGS, STEPS
from puncta.geometry.spacing import Spacing
from puncta.training.chance import happens, log_uniform
from puncta.training.examples import files_in, pick
from puncta.training.losses import value_loss
from puncta.training.sensors import random_sensor, simulated_sweep
from puncta.training.student import ALWAYS, Shape
from puncta.training.trainer import Example

SWEEP_LOSSES = dict.fromkeys((STEPS, RANGES, READINGS), partial(value_loss, form=FORM))
SWEEP_SHAPES: dict[str, dict[str, Shape]] = {
    "sweep-default": {
        STEPS: ((96, 32, 32, OUTPUTS), (0.02, 150, 4, ALWAYS, 1)),
        RANGES: ((96, 96, 64, OUTPUTS), (0.01, 150, 8, ALWAYS, 1)),
        READINGS: ((96, 64, 64, OUTPUTS), (0.015, 150, 8, ALWAYS, 1)),
    },
    "sweep-fast": {
        STEPS: ((64, 32, OUTPUTS), (0.03, 150, 4, 300, 4)),
        RANGES: ((64, 32, OUTPUTS), (0.02, 150, 4, 300, 4)),
        READINGS: ((64, 32, OUTPUTS), (0.02, 150, 4, 300, 4)),
    },
}
KEPT_FIELDS = "x", "y", "z", "intensity", "reflectivity", "ring", "channel"
REAL_SHARE, LOSSY_SHARE = 0.55, 0.3


@cache
def read_sweep(path: Path) -> np.ndarray:
    records = formats.read(path).records
    names = tuple(name for name in records.dtype.names or () if name in KEPT_FIELDS)
    return narrow(records, with_fields(records.dtype, names))


def prepared(
    rng: np.random.Generator, frames: list[np.ndarray], lossy_share: float, codec: str = "scan"
) -> tuple[list[np.ndarray], TileSettings]:
    """For lossy geometry by that `codec`, for a grid, or as they are."""
    if happens(rng, lossy_share):
        error = log_uniform(rng, 0.003, 0.08)
        settings = TileSettings(aim=Aim(error, Spacing(error, False), codec=codec))
        return [narrow(records, with_fields(records.dtype, AXES)) for records in frames], settings
    if happens(rng, 0.3):
        step = float(rng.choice([0.001, 0.001, 0.002, 0.01]))
        frames = [round_positions(records, (step, step, step)) for records in frames]
    return frames, TileSettings(geometry_codec="scan")


class Sweeps:
    def __init__(self, corpus: Path) -> None:
        self.files = files_in(corpus / "lidar")

    def __call__(self, rng: np.random.Generator) -> Example:
        if happens(rng, REAL_SHARE):
            records = read_sweep(pick(rng, self.files))
            records = records[::-1].copy() if happens(rng, 0.5) else records
        else:
            records = simulated_sweep(rng, random_sensor(rng), extras=("ring",))
        (records,), settings = prepared(rng, [records], LOSSY_SHARE, "auto")
        return records, settings
