"""Decides how much of the sensor of the sweep before a sweep keeps. Encoder only.

What is kept costs no bytes, and a still scene's ticks then recur.
"""

from typing import NamedTuple, Self

import numpy as np

from puncta.geometry.scan.calibration import FLOAT_NOISE, Calibration
from puncta.geometry.scan.groups import Groups, typical, wrapped
from puncta.geometry.scan.sensor import AZIMUTH, BIAS, HEIGHT, SIDE, SLOPE, STRIDE, Sensor

CONES = [SLOPE, HEIGHT, SIDE, BIAS]
SAMPLE = 4096
STEP_SHARE = 0.5  # of their entropy, about what the nets leave of the azimuth's steps
ROW_BITS = 10  # for each laser, of a trait that has changed
SPARE_ERROR, FARTHEST_MISS = 0.12, 4.0  # in target errors
# How far a lossy sweep's cells may be from those that would be chosen afresh, and still be kept.
SPARE_SQUARE, SPARE_WIDTH, SPARE_STEP = 0.05, 0.1, 0.03
PACE, PACE_RATE, PACE_GAINS = "sweep pace", 0.5, (1.0, 1.35)


class Columns(NamedTuple):
    """A lossy sweep's azimuths, in ticks that are not yet whole, and the square of their error."""

    sensor: Sensor
    places: np.ndarray
    square: float


class Pace(NamedTuple):
    """Forecasts leave less of a range step as error, so the step grows to keep the quality even."""

    key_miss: float  # in steps, of the last sweep that was coded alone
    gain: float

    def after(self, miss: float) -> Self:
        wanted = min(max(self.key_miss / (miss + 1e-9), PACE_GAINS[0]), PACE_GAINS[1])
        return self._replace(gain=self.gain + PACE_RATE * (wanted - self.gain))


def is_like(sensor: Sensor, known: Sensor) -> bool:
    return sensor.lasers.shape == known.lasers.shape and sensor.mirror == known.mirror


def with_rows_of(sensor: Sensor, known: Sensor, rows: list[int]) -> Sensor:
    lasers = sensor.lasers.copy()
    lasers[rows] = known.lasers[rows]
    return sensor._replace(lasers=lasers)


def in_units_of(sensor: Sensor, known: Sensor) -> Sensor:
    """Unless they are much finer or coarser than its own."""
    ratios = known.length_unit / sensor.length_unit, known.angle_unit / sensor.angle_unit
    if not 0.25 < min(ratios) <= max(ratios) < 2:
        return sensor
    return sensor._replace(angle_unit=known.angle_unit, length_unit=known.length_unit)


@np.errstate(all="ignore")
def kept_exactly(fresh: Calibration, known: Sensor, grid: float) -> Calibration:
    """The known sensor, or all of it but its azimuths, if that leaves no more to code."""
    if not is_like(fresh.sensor, known) or known.lasers[STRIDE].max() > 1:
        return fresh
    thin, picks = fresh.rings.groups.thinned(SAMPLE)
    pairs = np.stack([picks, np.minimum(picks + 1, thin.each(fresh.rings.groups.starts[1:]) - 1)])
    groups, seen = Groups(2 * thin.counts), fresh.seen[:, pairs.T.ravel()]
    floor = grid / 4 + FLOAT_NOISE / 64 * typical(fresh.ranges)
    row_bits = ROW_BITS * len(groups) / len(fresh.ranges)

    def bits(sensor: Sensor) -> float:
        """Of a point, less a constant."""
        azimuths, ranges, misses = Calibration.readings(sensor, groups, seen)
        across = wrapped(azimuths, sensor.azimuth_step) * ranges
        left = np.abs([across, wrapped(ranges, sensor.range_step), misses]) + floor
        ticks = np.rint(azimuths / sensor.azimuth_step)
        shares = np.unique(ticks[1::2] - ticks[::2], return_counts=True)[1] / len(picks)
        steps = -STEP_SHARE * (shares * np.log2(shares)).sum()
        return 3 * np.log2(left).mean() + steps - np.log2(sensor.range_step)

    own = in_units_of(fresh.sensor, known)
    cones = with_rows_of(own, known, CONES)._replace(range_step=known.range_step)
    whole = with_rows_of(cones, known, [AZIMUTH])._replace(azimuth_step=known.azimuth_step)
    choices = [(fresh.sensor, 5), (cones.rounded(), 2), (whole.rounded(), 0)]
    best, _ = min(choices, key=lambda choice: bits(choice[0]) + choice[1] * row_bits)
    return fresh if best is fresh.sensor else fresh.under(best)


def kept_within(fresh: Calibration, known: Sensor, error: float) -> Calibration:
    """With the known cones, if they take next to nothing of the target error."""
    if not is_like(fresh.sensor, known):
        return fresh
    kept = fresh.under(with_rows_of(fresh.sensor, known, CONES))
    ours, theirs = (
        np.square(np.fmin(np.abs(each.misses) / error, FARTHEST_MISS)).mean()
        for each in (fresh, kept)
    )
    # A beam's wrong side would move the azimuths off their ticks.
    sides = np.abs(kept.sensor.lasers[SIDE] - fresh.sensor.lasers[SIDE]).mean() / error
    return kept if theirs + sides**2 < ours + SPARE_ERROR**2 else fresh


def kept_columns(
    fresh: Columns, known: Sensor | None, groups: Groups, ranges: np.ndarray, error: float
) -> Columns:
    """The known strides and azimuths, if they are about as wide and as close."""
    if not (known and is_like(fresh.sensor, known)):
        return fresh
    sensor = in_units_of(fresh.sensor, known)
    widths, old_widths = (each.lasers[STRIDE] * each.azimuth_step for each in (sensor, known))
    lags = (sensor.lasers[AZIMUTH] - known.lasers[AZIMUTH]) / old_widths
    places = fresh.places * groups.each(widths / old_widths) + groups.each(lags)
    square = np.square(wrapped(places, 1.0) * groups.each(old_widths) * ranges).mean()
    is_wide = np.log(widths / old_widths).mean() < SPARE_WIDTH
    if not (is_wide and square < fresh.square + SPARE_SQUARE * error**2):
        return fresh._replace(sensor=sensor)
    sensor = with_rows_of(sensor, known, [AZIMUTH, STRIDE])
    return Columns(sensor._replace(azimuth_step=known.azimuth_step), places, square)


def kept_step(fresh: float, known: Sensor | None) -> float:
    return known.range_step if known and abs(known.range_step / fresh - 1) < SPARE_STEP else fresh
