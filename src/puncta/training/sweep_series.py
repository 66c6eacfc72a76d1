"""Sweeps in a row, to train the nets of predicted sweeps on, and the nets to start from."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from puncta.codec.motion import reference_to
from puncta.codec.positions import position_columns
from puncta.codec.sweeps import ring_labels
from puncta.codec.tile import TileSettings, encode_tile
from puncta.errors import SettingsError
from puncta.geometry.scan import features, foresight
from puncta.geometry.scan.analysis import Analysis
from puncta.geometry.scan.channel import PREDICTED
from puncta.geometry.scan.slab import RANGES, READINGS, STEPS
from puncta.nn.models import Models, Weights
from puncta.training.chance import happens
from puncta.training.drives import drive, random_start
from puncta.training.examples import files_in, pick
from puncta.training.losses import value_loss
from puncta.training.sensors import random_sensor
from puncta.training.student import Shape
from puncta.training.sweeps import prepared, read_sweep
from puncta.training.trainer import Course, Nets
from puncta.training.widening import widened
from puncta.values.mixture import Form
from puncta.workers import Workers

SERIES_LOSSES = dict.fromkeys(
    (name + PREDICTED for name in (STEPS, RANGES, READINGS)),
    partial(value_loss, form=foresight.FORM),
)
SERIES_SHAPES: dict[str, dict[str, Shape]] = {
    "default": {
        STEPS: ((160, 32, 32), (0.006, 150, 4, 600, 2)),
        RANGES: ((160, 96, 64), (0.003, 150, 8, 600, 2)),
        READINGS: ((160, 64, 64), (0.0075, 150, 8, 600, 2)),
    },
    "fast": {  # forecasts of the steps would take more time than they are worth
        RANGES: ((96, 32), (0.006, 150, 4, 150, 8)),
        READINGS: ((96, 32), (0.01, 150, 4, 150, 8)),
    },
}
SERIES_COURSE = Course(rounds=24, clouds=36, steps=700, batch=1024, rate=3e-3)
NEW_PART_LOGIT = -4.0
REAL_SHARE, SPLIT_SHARE, CUT_SHARE, LOSSY_SHARE = 0.15, 0.25, 0.04, 0.55
RECURRING_SHARE = 0.25  # of the still sensors
SAME_LOG = 14  # letters that the names of one log's sweeps share


def output_rows(narrow: Form, wide: Form, taps: int) -> np.ndarray:
    """Where each output for the narrow form lies among those for the wide one."""
    logistics, spikes = np.arange(narrow.logistics), wide.logistics + np.arange(narrow.spikes)
    later = wide.log_scales + logistics, wide.shifts + logistics, wide.kernel + np.arange(taps)
    return np.concatenate([logistics, spikes, *later])


def foreseeing(net: Weights, shape: Shape) -> Weights:
    """A key frame's net, which as yet ignores the forecast."""
    first, *middle, last = net.layers
    outputs = np.zeros((foresight.OUTPUTS, last.shape[1]), np.float16)
    outputs[: foresight.FORM.parts, -1] = NEW_PART_LOGIT
    outputs[output_rows(features.FORM, foresight.FORM, features.TAP_COUNT)] = last
    layers = np.pad(first, ((0, 0), (foresight.LEADING, 0))), *middle, outputs
    return widened(net._replace(layers=layers), (*shape[0], foresight.OUTPUTS), shape[1])


def series_start() -> Nets:
    return {
        f"sweep-inter-{effort}": {
            name + PREDICTED: foreseeing(Models.for_effort(effort)[name], shape)
            for name, shape in shapes.items()
        }
        for effort, shapes in SERIES_SHAPES.items()
    }


@cache
def ring_halves(path: Path) -> list[np.ndarray]:
    """The even rings and the odd ones: two looks at one real scene, each with its own noise."""
    records = read_sweep(path)
    with Workers(1) as workers:
        found = Analysis.of(position_columns(records), [None] * 3, ring_labels(records), workers)
    if not found:
        return []
    rings, is_odd = found.calibration.rings, np.zeros(len(records), bool)
    is_odd[np.flatnonzero(found.kept)[rings.rows]] = rings.groups.numbers() % 2
    return [records[~is_odd], records[is_odd]]


class Series:
    def __init__(self, corpus: Path) -> None:
        self.files = files_in(corpus / "lidar")
        logs = (list(log) for _, log in groupby(self.files, lambda path: path.name[:SAME_LOG]))
        self.logs = [log for log in logs if len(log) > 2]

    def frames(self, rng: np.random.Generator) -> list[np.ndarray]:
        kind, way = rng.random(), rng.choice([-1, 1])
        if kind < CUT_SHARE:
            return [read_sweep(pick(rng, self.files)) for _ in range(2)]
        if (kind := kind - CUT_SHARE) < SPLIT_SHARE:
            return ring_halves(pick(rng, self.files))[::way]
        if kind - SPLIT_SHARE < REAL_SHARE and self.logs:
            return [read_sweep(path) for path in self.logs[rng.integers(len(self.logs))][::way]]
        sensor, pose = random_sensor(rng, int(rng.choice([16, 32, 40, 64, 64]))), random_start(rng)
        recurs = not pose.advance and happens(rng, RECURRING_SHARE)
        sweeps = drive(rng, sensor, pose, int(rng.poisson(6)), None, ("ring",), recurs)
        return list(islice(sweeps, 2 + (not pose.advance) + happens(rng, 0.2)))

    def __call__(self, rng: np.random.Generator) -> tuple[list[np.ndarray], TileSettings]:
        return prepared(rng, self.frames(rng), LOSSY_SHARE)


def code_series(
    frames: Sequence[np.ndarray], settings: TileSettings, models: Models, workers: Workers
) -> None:
    """For `Trainer.run`, in place of coding one tile."""
    with suppress(SettingsError):  # the lossy coder refuses what it does not take for a sweep
        for records in frames:
            coded = encode_tile(records, settings, models, workers)
            settings = replace(settings, reference=reference_to(coded.records, coded.chunks))
