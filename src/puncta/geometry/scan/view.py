"""The frame before, moved, as this sweep's lasers would see it.

Its points fall between the rings. So each ring has a row of bins, two to a cell, that keep the
nearest point below its cone and the nearest above.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from puncta.geometry.scan.groups import Groups
from puncta.geometry.scan.residuals import tidy
from puncta.geometry.scan.sensor import (
    BIAS,
    HEIGHT,
    LAG,
    MAX_TICK,
    SIDE,
    SLOPE,
    TURN,
    Sensor,
    motion_at,
    rotated,
)
from puncta.geometry.scan.twins import Twins
from puncta.jit import inline, kernel
from puncta.nn.lanes import LANES, Floats, aligned, floats, floor, ints, least, most, where
from puncta.nn.memory import gather, get, put

UNKNOWN = -1e9  # far from every value
# Of a bin: the point's place in bins, its rise over the cone in ring gaps, its range and its row.
PLACE, RISE, RANGE, ROW = range(4)
BLANK = 0.0, 9.0, UNKNOWN, -1.0
WINDOW = 3  # bins searched on each side
HIGHEST_RISE, LEVEL_RISE = 2.2, 0.05  # a ring's own earlier points all count as below it
RISE_COST, HIGHEST_COST, RISE_STEP = 3.0, 8.0, 2.0**-12
NARROWEST_GAP, ONE_SURFACE = 2e-4, 0.03  # the second as a share of the range
# What `look` gives for each point.
BETWEEN, LOWER, UPPER, SHARE, DISTANCE, LOWER_ROW, UPPER_ROW, SIGHTS = range(8)
# Of `View.lasers`.
BINS, PER_GAP, LEVEL, STEEPEST = range(4)
MOST_ROWS = 1 << 24  # that a float32 holds
ARCTANGENT = 0.0208351, -0.0851330, 0.1801410, -0.3302995, 0.9998660


class View(NamedTuple):
    bins: np.ndarray  # below and above, by bins
    starts: np.ndarray  # of each ring's
    lasers: np.ndarray

    @classmethod
    def of(cls, sensor: Sensor, widths: np.ndarray, places: np.ndarray) -> Self:
        slopes, counts = sensor.lasers[SLOPE], np.ceil(2 / widths)
        gaps = np.abs(np.gradient(slopes)) if len(slopes) > 1 else np.zeros(1)
        gaps = np.maximum(gaps, NARROWEST_GAP)
        # From one ring to the next, level ground recedes by the range times gap over slope.
        steepest = gaps * np.where(slopes < 0, np.maximum(1.6 / (np.abs(slopes) + 0.02), 6), 6)
        lasers = np.stack([counts, 1 / gaps, 1 / np.sqrt(1 + slopes * slopes), steepest], axis=1)
        starts = Groups(counts.astype(np.int64) + 2 * WINDOW + 1).starts + WINDOW
        view = cls(aligned((2, starts[-1], 4), blank=False), starts, lasers)
        _splat(view, sensor, bool(sensor.motion.any()), places, min(places.shape[1], MOST_ROWS))
        return view

    def look(self, twins: Twins, groups: Groups, ticks: np.ndarray) -> np.ndarray:
        """What lies along the beams at these ticks."""
        sights = aligned((SIGHTS, len(ticks) + LANES), blank=False)
        scratch = aligned(LANES), aligned(LANES, np.int32)
        _look(self, twins, groups.starts, ticks, sights, *scratch)
        return sights[:, : len(ticks)]


@inline
def turn_of(x: float, y: float) -> float:
    """The azimuth, to two millionths of a turn."""
    ratio = min(abs(x), abs(y)) / max(abs(x), abs(y))
    series = 0.0
    for term in ARCTANGENT:
        series = series * ratio * ratio + term
    turn = series * ratio * (1 / TURN)
    turn = 0.25 - turn if abs(y) > abs(x) else turn
    turn = 0.5 - turn if x < 0 else turn
    return -turn if y < 0 else turn


@inline
def bin_place(view: View, ring: int, turn: float) -> float:
    return (turn - np.floor(turn)) * view.lasers[ring, BINS]


@inline
def unmoved(sensor: Sensor, x: float, y: float, z: float) -> tuple[float, float, float]:
    """As the sensor would have measured a point, before its motion was compensated for."""
    rest, lag = (x, y, z), sensor.lasers[LAG, 0] / TURN
    for _ in range(2):
        time = turn_of(rest[0], rest[1]) - lag
        time -= np.floor(time + 0.5)
        turn, shift = motion_at(sensor.motion, 0, time), motion_at(sensor.motion, 3, time)
        rest = rotated((x - shift[0], y - shift[1], z - shift[2]), (-turn[0], -turn[1], -turn[2]))
    return rest


@kernel
def _splat(view: View, sensor: Sensor, moves: bool, places: np.ndarray, count: int) -> None:
    bins, lasers, rings = view.bins, sensor.lasers, len(view.lasers)
    for index in range(bins.shape[1]):
        for column in range(4):
            bins[0, index, column] = bins[1, index, column] = BLANK[column]
    per_step = 1 / sensor.range_step
    for row in range(count):
        x, y, z = tidy(places[0, row]), tidy(places[1, row]) * sensor.mirror, tidy(places[2, row])
        if moves:
            x, y, z = unmoved(sensor, x, y, z)
        span = math.sqrt(x * x + y * y)
        if not 0.25 < span * per_step < MAX_TICK:
            continue
        below, size = 0, rings
        while size > 1:
            middle, size = below + (size >> 1), size - (size >> 1)
            is_over = z >= lasers[HEIGHT, middle] + span * lasers[SLOPE, middle]
            below = middle if is_over else below
        nearness, turn = 1 / span, turn_of(x, y)
        for ring in range(max(below - 1, 0), min(below + 3, rings)):
            height = z - lasers[HEIGHT, ring]
            rise = (height * nearness - lasers[SLOPE, ring]) * view.lasers[ring, PER_GAP]
            if not abs(rise) < HIGHEST_RISE:
                continue
            place = bin_place(view, ring, turn - lasers[SIDE, ring] * nearness * (1 / TURN))
            along = (span + lasers[SLOPE, ring] * height) * view.lasers[ring, LEVEL]
            ticks = min(max((along - lasers[BIAS, ring]) * per_step, 0.25), MAX_TICK)
            own = bins[int(rise > LEVEL_RISE), view.starts[ring] + int(place)]
            # What is much nearer hides what lies behind it, even from a little further off.
            if (abs(rise) + 0.5) * ticks < (abs(own[RISE]) + 0.5) * abs(own[RANGE]):
                own[PLACE], own[RISE] = place + 1, np.floor(rise / RISE_STEP) * RISE_STEP
                own[RANGE], own[ROW] = ticks, row


Sight = tuple[Floats, Floats, Floats, Floats, Floats]
"""A cost of being off the beam, then a bin's four numbers."""


@inline
def either(is_first: Floats, a: Sight, b: Sight) -> Sight:
    return (
        where(is_first, a[0], b[0]),
        where(is_first, a[1], b[1]),
        where(is_first, a[2], b[2]),
        where(is_first, a[3], b[3]),
        where(is_first, a[4], b[4]),
    )


@inline
def sight_in(bins: np.ndarray, picks: np.ndarray, here: Floats, bin_angle: float) -> Sight:
    """Between the best points to the left and right if they are of one surface, else the better."""
    blank = floats(0.0)
    left = right = floats(HIGHEST_COST), blank, blank, floats(UNKNOWN), floats(-1.0)
    for shift in range(2 * WINDOW + 1):
        place, rise, ticks, row = gather(bins[shift:], picks, 0, 1)
        lead = place - here
        found = abs(lead) + abs(rise) * RISE_COST, lead, rise, ticks, row
        left = either((lead <= 0.0) * (found[0] < left[0]), found, left)
        right = either((lead > 0.0) * (found[0] < right[0]), found, right)
    best, apart = either(left[0] < right[0], left, right), right[1] - left[1]
    limit = least(left[3], right[3]) * (apart * (3 * bin_angle) + ONE_SURFACE) + 2.0
    share = -left[1] / most(apart, 1e-3)
    rise, ticks = left[2] + share * (right[2] - left[2]), left[3] + share * (right[3] - left[3])
    return either(abs(right[3] - left[3]) < limit, (best[0], best[1], rise, ticks, best[4]), best)


@kernel
def _look(
    view: View,
    twins: Twins,
    starts: np.ndarray,
    ticks: np.ndarray,
    sights: np.ndarray,
    places: np.ndarray,
    picks: np.ndarray,
) -> None:
    for ring in range(len(starts) - 1):
        bin_angle, steepest = TURN / view.lasers[ring, BINS], view.lasers[ring, STEEPEST]
        for first in range(starts[ring], starts[ring + 1], LANES):
            for lane in range(LANES):
                tick = ticks[min(first + lane, starts[ring + 1] - 1)]
                places[lane] = (
                    bin_place(view, ring, tick * twins.pitches[ring] + twins.phases[ring]) + 1
                )
            here = get(places, 0)
            put(picks, 0, ints(here) + (view.starts[ring] - WINDOW - 1))
            lower_cost, _, sink, lower, lower_row = sight_in(view.bins[0], picks, here, bin_angle)
            upper_cost, _, rise, upper, upper_row = sight_in(view.bins[1], picks, here, bin_angle)
            is_upper = upper_cost < lower_cost
            slack = least(lower, upper) * ((rise - sink) * steepest + ONE_SURFACE) + 2.0
            share = floor(most(-sink / most(rise - sink, 0.1), -0.25) * 4096.0) * (1 / 4096)
            is_joined = abs(upper - lower) < slack
            # Over a plane, one over the range changes evenly with the slope.
            between = lower * upper / most(upper + share * (lower - upper), 0.125)
            found = (
                where(is_joined, between, where(is_upper, upper, lower)),
                lower,
                upper,
                where(is_joined, least(share, 1.0), is_upper),
                least(lower_cost, upper_cost) * 0.25,
                lower_row,
                upper_row,
            )
            for index in range(SIGHTS):
                put(sights[index, first:], 0, found[index])
