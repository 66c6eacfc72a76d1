"""Fits a sensor to a sweep, with no calibration file. Only the encoder does this."""

from typing import NamedTuple, Self

import numpy as np

from puncta.geometry.scan import sensor as traits
from puncta.geometry.scan.groups import Groups, Lines, typical, wrapped
from puncta.geometry.scan.motion import at_rest, fit_motion
from puncta.geometry.scan.rings import Rings
from puncta.geometry.scan.sensor import MAX_TICK, MOTION_SHAPE, SMALLEST, Sensor
from puncta.geometry.scan.ticks import Ticks, fit_sides, fit_ticks, likeliest_steps, slip_of

# As shares of the usual range.
FLOAT_NOISE, WORST_NOISE, WIDEST_SIDE = 1e-6, 4e-3, 4e-3
SAME = 2e-5  # closer than this, as a share or in radians, two readings are one
UNITS_PER_NOISE = 24
FREE_STEP = 1.5  # in steps of the grid, for ranges that have none of their own


class Calibration(NamedTuple):
    """`azimuths` and `ranges` are what the sensor read, less each ring's offsets."""

    sensor: Sensor
    rings: Rings
    firsts: np.ndarray
    azimuths: np.ndarray
    ranges: np.ndarray
    misses: np.ndarray  # each point's height above its ring's cone
    column_step: float
    seen: np.ndarray  # each point's span, height and azimuth, with the sensor at rest

    @staticmethod
    def readings(sensor: Sensor, groups: Groups, seen: np.ndarray) -> tuple[np.ndarray, ...]:
        """The azimuths, ranges and misses that some sensor would have."""
        (spans, z, azimuths), lasers = seen, sensor.lasers
        sides, slopes = groups.each(lasers[traits.SIDE]), lasers[traits.SLOPE]
        spans = np.sqrt(np.maximum(spans * spans - sides * sides, SMALLEST))
        misses = z - groups.each(lasers[traits.HEIGHT]) - groups.each(slopes) * spans
        ranges = _ranges(groups, spans, z, Lines(slopes, lasers[traits.HEIGHT], misses))
        azimuths = azimuths - groups.each(lasers[traits.AZIMUTH]) - np.arctan(sides / spans)
        return azimuths, ranges - groups.each(lasers[traits.BIAS]), misses

    def under(self, sensor: Sensor) -> Self:
        azimuths, ranges, misses = self.readings(sensor, self.rings.groups, self.seen)
        return self._replace(sensor=sensor, azimuths=azimuths, ranges=ranges, misses=misses)

    def ticks(self) -> tuple[np.ndarray, np.ndarray]:
        strides = self.rings.groups.each(self.sensor.lasers[traits.STRIDE])
        ticks = self.azimuths / (self.sensor.azimuth_step * strides)
        return whole(ticks), whole(self.ranges / self.sensor.range_step)


def whole(values: np.ndarray) -> np.ndarray:
    return np.rint(np.nan_to_num(values).clip(1 - MAX_TICK // 2, MAX_TICK // 2 - 1)).astype(
        np.int32
    )


def calibrate(positions: np.ndarray, rings: Rings, grid: float) -> Calibration | None:
    """`positions` are 3 x n in the order of the records, on a `grid` of that step or of 0."""
    groups, azimuths = rings.groups, rings.azimuths
    positions = positions * np.array([[1], [rings.mirror], [1]])
    x, y, z = np.take(positions, rings.rows, axis=1)
    spans = np.sqrt(x * x + y * y)
    size = typical(spans)
    cones = groups.lines(spans, z)
    lasers, terms = np.zeros((traits.TRAITS, len(groups))), np.zeros(MOTION_SHAPE)
    firsts = np.zeros(len(groups), np.int64)
    if typical(cones.misses) > (enough := 0.4 * grid + FLOAT_NOISE * size):
        motion = fit_motion(rings, positions, cones.misses, enough)
        if motion.noise < 0.7 * typical(cones.misses):
            rings, firsts, terms, lasers[traits.LAG], _ = motion
            moved = np.take(positions, rings.rows, axis=1)
            (x, y, z), azimuths = at_rest(terms, groups, motion.lags, moved, rings.azimuths)
            spans = np.sqrt(x * x + y * y)
            cones = groups.lines(spans, z)
    if not typical(cones.misses) < WORST_NOISE * size + grid / 2:
        return None

    seen = np.stack([spans, z, azimuths])
    turning, column_step = _azimuth_ticks(groups, azimuths, spans, grid / size, size)
    if np.abs(turning.sides).max() > size * FLOAT_NOISE**0.5 / 4:
        spans = np.sqrt(np.maximum(spans * spans - groups.each(turning.sides) ** 2, SMALLEST))
        cones = groups.lines(spans, z)
    ranges = _ranges(groups, spans, z, cones)
    ranging = _range_ticks(groups, ranges, grid, size)
    # With whole ticks in its offset, each ring has the same tick at the same moment.
    offsets = turning.offsets
    fullest = offsets[groups.counts.argmax()] - rings.lags[groups.counts.argmax()]
    offsets = offsets + turning.step * np.rint((rings.lags + fullest - offsets) / turning.step)

    lasers[traits.SLOPE], lasers[traits.HEIGHT] = cones.slopes, cones.intercepts
    lasers[traits.AZIMUTH], lasers[traits.SIDE] = offsets, turning.sides
    lasers[traits.BIAS], lasers[traits.STRIDE] = ranging.offsets, 1
    unit = max(typical(cones.misses) / UNITS_PER_NOISE, size * 1e-10)
    sensor = Sensor(lasers, terms, turning.step, ranging.step, rings.mirror, unit / size / 2, unit)
    if not sensor.is_possible():
        return None
    azimuths = azimuths - groups.each(offsets) - np.arctan(groups.each(turning.sides) / spans)
    ranges -= groups.each(ranging.offsets)
    readings = azimuths, ranges, cones.misses
    return Calibration(sensor.rounded(), rings, firsts, *readings, column_step, seen)


def _ranges(groups: Groups, spans: np.ndarray, z: np.ndarray, cones: Lines) -> np.ndarray:
    along = spans + groups.each(cones.slopes) * (z - groups.each(cones.intercepts))
    return along * groups.each(1 / np.sqrt(1 + cones.slopes**2))


def _azimuth_ticks(
    groups: Groups, azimuths: np.ndarray, spans: np.ndarray, blur: float, size: float
) -> tuple[Ticks, float]:
    """Also the usual step from one column to the next. `blur` is the grid's step as an angle."""
    nearness = 1 / spans
    changes, approaches = groups.steps(azimuths), groups.steps(nearness)
    level = changes[is_level := np.abs(approaches) <= typical(approaches)]
    usual = typical(level[np.abs(level) > SAME + blur]) or 1.0
    for step in likeliest_steps(level, usual, max(SAME, blur / 2)):
        sides = fit_sides(groups, changes, approaches, step, WIDEST_SIDE * size)
        straight = azimuths - np.arcsin((groups.each(sides) * nearness).clip(-1, 1))
        ticks = fit_ticks(groups, straight, step, usual, nearness)
        slip = slip_of(groups.steps(straight)[is_level], step)
        finer = slip and fit_ticks(groups, straight, slip, usual, nearness)
        if finer and (not ticks or finer.miss < ticks.miss / 2):
            ticks = finer
        if ticks:
            return ticks._replace(sides=ticks.sides + sides), usual
    sides = fit_sides(groups, changes, approaches, usual, WIDEST_SIDE * size)
    step = max(typical(wrapped(level, usual)) / 2, 3 * blur, SAME / 2)
    return Ticks(usual / max(round(usual / step), 1), np.zeros(len(groups)), sides), usual


def _range_ticks(groups: Groups, ranges: np.ndarray, grid: float, size: float) -> Ticks:
    changes = groups.steps(ranges)
    sizes = np.abs(changes[:: len(changes) // 4096 | 1])
    sizes = sizes[sizes > SAME * size]
    usual = typical(sizes[sizes <= typical(sizes)]) * 2 or size  # edges must not count
    for step in likeliest_steps(changes, usual, max(SAME * size, 1.3 * grid)):
        if ticks := fit_ticks(groups, ranges, step, usual, None):
            return ticks
    return Ticks(max(usual / 4, FREE_STEP * grid), np.zeros(len(groups)), np.zeros(len(groups)))
